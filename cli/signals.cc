#include "cli/signals.h"

#include <poll.h>
#include <sys/signalfd.h>

#include <array>

#include "base/signal_fd.h"

namespace stackpoll {

Signals::Signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGTSTP}) {
    // Under nohup, a hang-up is to go unnoticed.
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    if (signal != SIGHUP || action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  fd_ = OpenSignalFd(signals);

  // The engine reads SIGCHLD itself, and gets none if that is ignored. The others become errors.
  for (const int signal : {SIGCHLD, SIGPIPE, SIGXFSZ, SIGTTOU}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, &inherited_mask_);
  const struct sigaction by_default {};
  sigaction(SIGCHLD, &by_default, &inherited_child_action_);
}

std::optional<int> Signals::Wait(Time deadline, int other_fd) const {
  std::array<pollfd, 2> events{{{fd_.get(), POLLIN, 0}, {other_fd, POLLIN, 0}}};
  const timespec timeout = TimeoutUntil(deadline);
  ppoll(events.data(), events.size(), &timeout, nullptr);
  signalfd_siginfo info{};
  if (read(fd_.get(), &info, sizeof info) != sizeof info) return std::nullopt;
  return static_cast<int>(info.ssi_signo);
}

void Signals::Restore() const {
  sigaction(SIGCHLD, &inherited_child_action_, nullptr);
  pthread_sigmask(SIG_SETMASK, &inherited_mask_, nullptr);
}

}  // namespace stackpoll
