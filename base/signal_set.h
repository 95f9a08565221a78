#pragma once

#include <csignal>
#include <initializer_list>

namespace stackpoll {

inline sigset_t SignalSet(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

inline sigset_t AllSignals() {
  sigset_t set;
  sigfillset(&set);
  return set;
}

// Changes this thread's signal mask, as pthread_sigmask does, until the end of a scope.
class [[nodiscard]] ScopedSignalMask {
 public:
  ScopedSignalMask(int how, const sigset_t& signals) { pthread_sigmask(how, &signals, &previous_); }
  ScopedSignalMask(const ScopedSignalMask&) = delete;
  ScopedSignalMask& operator=(const ScopedSignalMask&) = delete;
  ~ScopedSignalMask() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace stackpoll
