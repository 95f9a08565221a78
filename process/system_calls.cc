#include "process/system_calls.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "base/memory.h"
#include "process/ptrace/descriptor.h"

namespace stackpoll {
namespace {

// How a call that a stop has interrupted goes on.
enum class AfterStop {
  kResumes,       // The kernel continues it, with what is left of any timeout.
  kRepeats,       // It is made again, and we know of no timeout.
  kLosesTimeout,  // It is made again, and a timeout in its arguments or its socket starts over.
  kMovesData,     // As kLosesTimeout on a socket, and otherwise as kRepeats.
  kReads,         // As kMovesData, but as kResumes on a pipe.
};

enum class Waits {
  kNotOnly,  // It may also do work, or is not counted as a wait.
  kOnly,
  kInALoop,  // Its callers expect spurious wake-ups, so none counts on a signal to end it.
};

struct CallTimeout {
  enum class Form {
    kUnknown,
    kMilliseconds,  // An int; negative for none.
    kRelative,      // Points to a timespec.
    kCountedDown,   // The same, or a timeval, which the kernel overwrites with the time left.
    kFixed,         // An absolute time, or none at all.
  };
  Form form = Form::kUnknown;
  std::size_t argument = 0;
};

struct CallTraits {
  std::int64_t number = -1;
  AfterStop after_stop = AfterStop::kRepeats;
  Waits waits = Waits::kNotOnly;
  CallTimeout timeout;
  bool (*applies)(const SyscallState&) = nullptr;  // Null if the arguments do not matter.
  std::size_t other_descriptor = 0;                // An argument; the first is one too.
};

int FutexOperation(const SyscallState& call) {
  return static_cast<int>(call.arguments[1]) & FUTEX_CMD_MASK;
}

bool IsFutexWait(const SyscallState& call) {
  return FutexOperation(call) == FUTEX_WAIT || FutexOperation(call) == FUTEX_WAIT_BITSET;
}

bool IsRelativeFutexWait(const SyscallState& call) {
  return FutexOperation(call) == FUTEX_WAIT && call.arguments[3] != 0;
}

bool IsAbsoluteSleep(const SyscallState& call) { return (call.arguments[1] & TIMER_ABSTIME) != 0; }

// The first row that applies counts. A call without a row may lose work when it is interrupted.
constexpr auto kCallTraits = [] {
  using enum AfterStop;
  using enum Waits;
  using enum CallTimeout::Form;
  return std::to_array<CallTraits>({
      {SYS_futex, kResumes, kInALoop, {kRelative, 3}, IsRelativeFutexWait},
      {SYS_futex, kResumes, kInALoop, {kFixed}, IsFutexWait},
      {SYS_futex, kRepeats},
      {SYS_nanosleep, kResumes, kOnly, {kRelative, 0}},
      {SYS_clock_nanosleep, kResumes, kOnly, {kFixed}, IsAbsoluteSleep},
      {SYS_clock_nanosleep, kResumes, kOnly, {kRelative, 2}},
      {SYS_poll, kResumes, kOnly, {kMilliseconds, 2}},
      {SYS_ppoll, kResumes, kOnly, {kCountedDown, 2}},
      {SYS_select, kResumes, kOnly, {kCountedDown, 4}},
      {SYS_pselect6, kResumes, kOnly, {kCountedDown, 4}},
      {SYS_restart_syscall, kResumes, kOnly},
      {SYS_pause, kResumes},
      {SYS_rt_sigsuspend, kResumes},
      {SYS_wait4, kResumes},
      {SYS_waitid, kResumes},

      {SYS_epoll_wait, kLosesTimeout, kOnly, {kMilliseconds, 3}},
      {SYS_epoll_pwait, kLosesTimeout, kOnly, {kMilliseconds, 3}},
      {SYS_epoll_pwait2, kLosesTimeout, kOnly},
      {SYS_rt_sigtimedwait, kLosesTimeout, kOnly},
      {SYS_semtimedop, kLosesTimeout, kOnly},
      {SYS_io_getevents, kLosesTimeout, kOnly},
      {SYS_io_pgetevents, kLosesTimeout},
      {SYS_io_uring_enter, kLosesTimeout},
      {SYS_accept, kLosesTimeout},
      {SYS_accept4, kLosesTimeout},
      {SYS_connect, kLosesTimeout},
      {SYS_recvfrom, kLosesTimeout},
      {SYS_recvmsg, kLosesTimeout},
      {SYS_recvmmsg, kLosesTimeout},
      {SYS_sendto, kLosesTimeout},
      {SYS_sendmsg, kLosesTimeout},
      {SYS_sendmmsg, kLosesTimeout},

      {SYS_read, kReads},
      {SYS_readv, kReads},
      {SYS_preadv2, kMovesData},
      {SYS_write, kMovesData},
      {SYS_writev, kMovesData},
      {SYS_pwritev2, kMovesData},
      {SYS_sendfile, kMovesData},
      {.number = SYS_splice, .after_stop = kMovesData, .other_descriptor = 2},

      {SYS_semop, kRepeats},
      {SYS_execve, kRepeats},
      {SYS_execveat, kRepeats},
  });
}();

CallTraits TraitsOf(const SyscallState& call) {
  for (const CallTraits& row : kCallTraits) {
    if (row.number == call.number && (row.applies == nullptr || row.applies(call))) return row;
  }
  return {};
}

std::optional<int> TimeoutMs(const SyscallState& call, const CallTimeout& timeout) {
  if (timeout.form != CallTimeout::Form::kMilliseconds) return std::nullopt;
  return static_cast<int>(call.arguments[timeout.argument]);
}

bool EndsWithinASecond(pid_t tid, const SyscallState& call, const CallTimeout& timeout) {
  if (timeout.form == CallTimeout::Form::kFixed) return false;
  if (const auto ms = TimeoutMs(call, timeout)) return *ms >= 0 && *ms <= std::milli::den;
  const auto time = ReadValue<timespec>(tid, RuntimeAddress{call.arguments[timeout.argument]});
  return time && (time->tv_sec == 0 || (time->tv_sec == 1 && time->tv_nsec == 0));
}

}  // namespace

bool IsRestartCode(std::int64_t result) {
  // ERESTARTSYS, ERESTARTNOINTR, ERESTARTNOHAND and ERESTART_RESTARTBLOCK.
  return result == -512 || result == -513 || result == kRestartUnlessHandled || result == -516;
}

bool WasInterrupted(std::int64_t result) { return result == -EINTR || IsRestartCode(result); }

bool IsSleep(std::int64_t number) {
  return number == SYS_nanosleep || number == SYS_clock_nanosleep;
}

bool IsExec(std::int64_t number) { return number == SYS_execve || number == SYS_execveat; }

bool LosesNoWorkWhenRepeated(std::int64_t number) {
  return std::ranges::count(kCallTraits, number, &CallTraits::number) > 0;
}

bool IsWait(const SyscallState& call) {
  const CallTraits traits = TraitsOf(call);
  return traits.waits != Waits::kNotOnly && TimeoutMs(call, traits.timeout) != 0;
}

bool SurvivesStop(pid_t tid, const SyscallState& call) {
  const AfterStop after_stop = TraitsOf(call).after_stop;
  if (after_stop == AfterStop::kReads) return Descriptor(tid, call.arguments[0]).is_pipe();
  return after_stop == AfterStop::kResumes;
}

bool StopRestartsTimeout(pid_t tid, const SyscallState& call) {
  const CallTraits traits = TraitsOf(call);
  const auto is_socket = [&](std::size_t i) {
    return Descriptor(tid, call.arguments[i]).is_socket();
  };
  if (traits.after_stop == AfterStop::kReads || traits.after_stop == AfterStop::kMovesData) {
    return is_socket(0) || (traits.other_descriptor != 0 && is_socket(traits.other_descriptor));
  }
  return traits.after_stop == AfterStop::kLosesTimeout &&
         TimeoutMs(call, traits.timeout).value_or(1) > 0;
}

bool CanReissue(pid_t tid, const SyscallState& call, bool expects_no_signal) {
  const CallTraits traits = TraitsOf(call);
  if (traits.after_stop != AfterStop::kResumes ||
      traits.timeout.form == CallTimeout::Form::kUnknown) {
    return false;
  }
  const bool may_miss_signal = expects_no_signal || traits.waits == Waits::kInALoop;
  return (may_miss_signal && !ReissueRestartsTimeout(call)) ||
         EndsWithinASecond(tid, call, traits.timeout);
}

// The kernel keeps the time left in its restart block, which a return through a signal frame voids.
bool ReissueRestartsTimeout(const SyscallState& call) {
  const CallTraits traits = TraitsOf(call);
  return traits.after_stop == AfterStop::kResumes &&
         (traits.timeout.form == CallTimeout::Form::kRelative ||
          TimeoutMs(call, traits.timeout) > 0);
}

}  // namespace stackpoll
