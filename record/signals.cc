#include "record/signals.h"

#include <poll.h>
#include <sys/syscall.h>

#include <array>
#include <cstring>

#include "base/files/shrinking_files.h"
#include "base/signal_fd.h"
#include "base/signal_set.h"

namespace stackpoll {
namespace {

// A fault of our own must get to its handler, so these cannot be blocked.
constexpr std::array kFaultSignals = {SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGSYS};

std::array<struct sigaction, SIGSYS + 1> earlier_fault_actions{};
std::function<void()> crash_hook;

// sigfillset and pthread_sigmask leave out signals 32 and 33, which other runtimes do use.
sigset_t TrulyAllSignals() {
  sigset_t set;
  std::memset(&set, 0xff, sizeof set);
  return set;
}

void SetWholeMask(const sigset_t& mask, sigset_t* previous) {
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, previous, sizeof(std::uint64_t));
}

// The engine reads SIGCHLD itself.
sigset_t AllButChildSignal() {
  sigset_t set = AllSignals();
  sigdelset(&set, SIGCHLD);
  return set;
}

// No child's status can be had while SIGCHLD is ignored.
struct sigaction HearOfChildren() {
  const struct sigaction by_default {};
  struct sigaction previous {};
  sigaction(SIGCHLD, &by_default, &previous);
  return previous;
}

void OnFaultSignal(int signal, siginfo_t* info, void* context) {
  const struct sigaction& earlier = earlier_fault_actions[static_cast<std::size_t>(signal)];
  if (info->si_code <= 0 && info->si_pid != getpid()) {
    kill(getpid(), SIGTERM);  // Another process has sent it, so it is a request to end.
  } else if ((earlier.sa_flags & SA_SIGINFO) != 0) {
    earlier.sa_sigaction(signal, info, context);
  } else {
    if (crash_hook) crash_hook();
    static_cast<void>(std::signal(signal, SIG_DFL));
    static_cast<void>(raise(signal));
  }
}

}  // namespace

void TakeDefaultAction(int signal) {
  static_cast<void>(std::signal(signal, SIG_DFL));
  const ScopedSignalMask unblocked(SIG_UNBLOCK, SignalSet({signal}));
  static_cast<void>(raise(signal));
}

bool IsSelfCaused(const SignalInfo& signal) {
  if (signal.ssi_signo == SIGCHLD || signal.ssi_signo == SIGXCPU) return signal.ssi_code > 0;
  return (signal.ssi_signo == SIGPIPE || signal.ssi_signo == SIGXFSZ) &&
         static_cast<pid_t>(signal.ssi_pid) == getpid();
}

SignalReader::SignalReader() : SignalReader(TrulyAllSignals()) {}

SignalReader::SignalReader(const sigset_t& signals) : fd_(OpenSignalFd(signals)) {}

void SignalReader::Wait(Time deadline, int other_fd) const {
  std::array<pollfd, 2> events{{{fd_.get(), POLLIN, 0}, {other_fd, POLLIN, 0}}};
  const timespec timeout = TimeoutUntil(deadline);
  ppoll(events.data(), events.size(), &timeout, nullptr);
}

std::vector<SignalInfo> SignalReader::Take() const {
  constexpr std::size_t kMostAtOnce = 4096;
  std::vector<SignalInfo> signals;
  for (SignalInfo info{};
       signals.size() < kMostAtOnce && read(fd_.get(), &info, sizeof info) == sizeof info;) {
    signals.push_back(info);
  }
  return signals;
}

InheritedSignals::InheritedSignals() {
  SetWholeMask(TrulyAllSignals(), &mask_);
  child_action_ = HearOfChildren();
}

void InheritedSignals::Restore() const {
  sigaction(SIGCHLD, &child_action_, nullptr);
  SetWholeMask(mask_, nullptr);
}

Signals::~Signals() { crash_hook = nullptr; }

Signals::Signals(std::function<void()> before_crash) : SignalReader(AllButChildSignal()) {
  crash_hook = std::move(before_crash);
  sigset_t blocked = AllSignals();
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  HearOfChildren();
  SurviveShrinkingFiles();  // Its handler goes behind ours.
  struct sigaction action {};
  action.sa_sigaction = OnFaultSignal;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  for (const int signal : kFaultSignals) {
    sigaction(signal, &action, &earlier_fault_actions[static_cast<std::size_t>(signal)]);
    sigdelset(&blocked, signal);
  }
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
}

bool Signals::IsFatal(const SignalInfo& signal) {
  const std::uint32_t number = signal.ssi_signo;
  if (number == SIGXCPU) return true;
  struct sigaction action {};
  if (number == SIGHUP) sigaction(SIGHUP, nullptr, &action);
  return action.sa_handler != SIG_IGN && !IsSelfCaused(signal) && !IsStopSignal(number) &&
         number != SIGCONT && number != SIGURG && number != SIGWINCH;
}

}  // namespace stackpoll
