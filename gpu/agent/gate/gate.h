#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "gpu/agent/gate/open_captures.h"

namespace stackpoll::agent {

// Keeps the target's threads out of the driver while CUPTI is turned on or off: CUPTI and the
// driver take their locks in opposite orders, and deadlock otherwise. Threads park at the entry of
// a driver call while the gate is closed, and those that got through are counted until they leave.
class Gate {
 public:
  // A parked thread opens the gate itself after `park_limit`, should the agent be stuck.
  explicit Gate(Duration park_limit) : park_limit_(park_limit) {}

  struct Ticket {
    std::uint64_t epoch = 0;
    std::uint64_t round = 0;
    bool warms_up = false;
  };

  // For the target's threads. `context` is null unless the call submits work; the first that does
  // so in a context closes the gate.
  Ticket Enter(void* context, bool is_launch);
  void Leave(const Ticket& ticket);
  void Forget(void* context);

  // Turning PC sampling off synchronizes the context, which invalidates a stream capture. So while
  // one is open, nobody parks and the gate never counts as drained.
  void NoteCapture(const Capture& capture);
  void EndCapture(const Capture& capture);
  void ForgetCaptures();  // For the agent: their ends may have gone unseen.

  // For the agent. Arm() starts a new epoch, with no calls counted and no context known. `notify`
  // is called when the status changes in a way that the agent waits for. No context closes the gate
  // before `quiet_until`, so that threads have time to show the captures that they are in.
  void Arm(std::function<void()> notify, Time quiet_until = {});
  void IgnoreNewContexts();
  void Disarm();

  void Close();
  // Closes the moment that the calls now in flight have left, so that nobody parks for a long one.
  void CloseAfterCurrentCalls();
  void Open();

  // Lets the calls that are parked now go on. The gate stays closed to all later ones.
  void PassParkedCalls();

  // CUPTI finishes its start-up inside the next launch, which takes 0.1 to 0.4 s for it.
  void ExpectWarmUp();

  // The contexts first seen since the last call.
  std::vector<void*> TakeNewContexts();

  struct Status {
    bool closed = false;
    int in_flight = 0;
    int parked = 0;
    int passing = 0;  // Of the parked calls, those that may go on and have yet to wake.
    int captures = 0;
    bool expecting_warm_up = false;
    int warming_up = 0;  // Calls.
    Time warming_up_since;
    std::optional<Time> parked_since;

    bool drained() const { return in_flight == 0 && passing == 0 && captures == 0; }
  };
  Status status() const;
  std::uint64_t epoch() const { return epoch_; }

 private:
  void Park(std::unique_lock<std::mutex>& lock);
  void OpenLocked();

  const Duration park_limit_;
  mutable std::mutex mutex_;
  std::condition_variable opened_;
  std::function<void()> notify_;
  std::atomic<std::uint64_t> epoch_ = 0;
  Status status_;
  OpenCaptures captures_;
  std::uint64_t round_ = 0;
  std::uint64_t passes_ = 0;
  int calls_before_closing_ = 0;  // Of earlier rounds.
  bool watching_contexts_ = false;
  Time quiet_until_;
  std::vector<void*> known_contexts_;
  std::vector<void*> new_contexts_;
};

}  // namespace stackpoll::agent
