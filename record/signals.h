#pragma once

#include <sys/signalfd.h>

#include <csignal>
#include <functional>
#include <vector>

#include "base/clock.h"
#include "base/unique_fd.h"

namespace stackpoll {

using SignalInfo = signalfd_siginfo;

constexpr bool IsStopSignal(std::uint32_t signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

// Whether the kernel sent it because of the receiver's own children or limits, or for its own
// write.
bool IsSelfCaused(const SignalInfo& signal);

// Stops or ends this process as `signal` does by default, even if it is blocked or handled.
void TakeDefaultAction(int signal);

// Reads the blocked signals of this process.
class SignalReader {
 public:
  // Every one, the two that glibc keeps for its threads included.
  SignalReader();
  explicit SignalReader(const sigset_t& signals);

  // Waits for a signal, until `deadline` or until `other_fd` (-1 for none) is readable.
  void Wait(Time deadline, int other_fd = -1) const;

  // Those that are pending; of a flood, some thousands.
  std::vector<SignalInfo> Take() const;

 private:
  UniqueFd fd_;
};

// Blocks every signal of a process without threads, and remembers what a command should inherit.
class InheritedSignals {
 public:
  InheritedSignals();
  void Restore() const;

 private:
  sigset_t mask_{};
  struct sigaction child_action_ {};
};

// For a process that records. Turns every signal that could end or suspend it into an event, so
// that none takes effect while a thread of the target is stopped, or the terminal is ours. Create
// it before any thread.
class Signals : public SignalReader {
 public:
  // `before_crash` runs in a signal handler, on a fault of our own.
  explicit Signals(std::function<void()> before_crash);
  ~Signals();

  // Whether it would have ended us. Under nohup, a hang-up is to go unnoticed.
  static bool IsFatal(const SignalInfo& signal);
};

}  // namespace stackpoll
