#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "base/clock.h"

namespace stackpoll::agent {

// Keeps the target's threads out of the driver while CUPTI is turned on or off: CUPTI and the
// driver take their locks in opposite orders, and deadlock otherwise. Threads park at the entry of
// a driver call while the gate is closed, and those that got through are counted until they leave.
class Gate {
 public:
  // A parked thread opens the gate itself after `park_limit`, should the agent be stuck.
  explicit Gate(Duration park_limit) : park_limit_(park_limit) {}

  // For the target's threads. The first call in a context that is not known closes the gate.
  // Enter() returns the epoch that the call is counted in.
  std::uint64_t Enter(void* context);
  void Leave(std::uint64_t epoch);
  void Forget(void* context);

  // For the agent. Arm() starts a new epoch, with no calls counted and no context known. `notify`
  // is called when the gate closes, and when the last call leaves behind it.
  void Arm(std::function<void()> notify);
  void IgnoreNewContexts();
  void Disarm();

  void Close();
  void Open();

  // The contexts that have been met since the last call.
  std::vector<void*> TakeNewContexts();

  struct Status {
    bool closed = false;
    int in_flight = 0;
    int parked = 0;
    std::optional<Time> parked_since;
  };
  Status status() const;
  std::uint64_t epoch() const { return epoch_; }

 private:
  void OpenLocked();

  const Duration park_limit_;
  mutable std::mutex mutex_;
  std::condition_variable opened_;
  std::function<void()> notify_;
  std::atomic<std::uint64_t> epoch_ = 0;
  Status status_;
  bool watching_contexts_ = false;
  std::vector<void*> known_contexts_;
  std::vector<void*> new_contexts_;
};

}  // namespace stackpoll::agent
