// A launch takes three processes of ours, each the parent of the next:
//
//   the relay     has stackpoll's pid, and stands for the command towards whoever started us
//   the recorder  "sp-record", in a session of its own, so that killing the job's group or
//                 stackpoll's pid never kills a tracer; under Yama only an ancestor may be one
//   the parent    "sp-parent", in the job's process group, tells the relay which signals went to
//                 that group, and when its child, the command, stops and ends
#pragma once

#include <sys/types.h>

#include <atomic>
#include <optional>

#include "process/proc_status.h"
#include "record/launch/signal_ledger.h"

namespace stackpoll {

// Tells one of them to reread the shared state. It is harmless, should the pid be another's.
inline constexpr int kLaunchWakeSignal = SIGURG;

// The memory and the socket that they share.
class LaunchLink {
 public:
  static constexpr int kNoStatus = -1;

  struct State {
    pid_t relay = getpid();
    std::atomic<pid_t> parent = 0;
    std::atomic<pid_t> command = 0;
    std::atomic<bool> started = false;
    std::atomic<int> stop_signal = 0;  // While the command is stopped.
    std::atomic<unsigned> stops = 0;
    std::atomic<int> exit_status = kNoStatus;  // As a shell reports it.
    std::atomic<int> fatal_signal = 0;
    std::atomic<bool> relay_suspended = false;
    std::atomic<bool> interrupted = false;  // Sampling is to end.
    bool ctrl_c = false;                    // The terminal has sent INT.
  };

  struct Message {
    // The relay asks the parent to flush, and that answers once it has sent all of its receipts.
    enum class Kind { kReceipt, kFlush, kNews } kind = Kind::kNews;
    Receipt receipt;
  };

  // In the relay, before it forks. Throws Error.
  LaunchLink();
  LaunchLink(const LaunchLink&) = delete;
  LaunchLink& operator=(const LaunchLink&) = delete;
  ~LaunchLink();

  // After that fork, on each side.
  void KeepEnd(bool of_relay);

  State& state() const { return *state_; }
  int fd() const { return end_.get(); }  // -1 once the other side has gone.

  void Send(const Message& message, bool may_wait = true) const;
  std::optional<Message> Receive();

 private:
  State* state_ = nullptr;
  UniqueFd end_;
  UniqueFd other_end_;
};

// A process that is gone counts as a zombie.
RunState RunStateOf(pid_t pid);

}  // namespace stackpoll
