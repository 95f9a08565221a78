#include "process/system_calls.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <initializer_list>

#include "process/ptrace/descriptor.h"

namespace stackpoll {
namespace {

bool IsAnyOf(std::int64_t number, std::initializer_list<std::int64_t> numbers) {
  return std::ranges::find(numbers, number) != numbers.end();
}

bool IsFutexWait(const SyscallState& call) {
  const int operation = static_cast<int>(call.arguments[1]) & FUTEX_CMD_MASK;
  return call.number == SYS_futex && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
}

// The kernel makes these again by itself, with what is left of any timeout.
bool IsResumed(std::int64_t number) {
  return IsAnyOf(number,
                 {SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall, SYS_poll, SYS_ppoll,
                  SYS_select, SYS_pselect6, SYS_pause, SYS_rt_sigsuspend, SYS_wait4, SYS_waitid});
}

// These can have a timeout among their arguments or in their socket, and keep no account of it.
bool ForgetsItsTimeout(std::int64_t number) {
  return IsAnyOf(number, {SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait,
                          SYS_semtimedop, SYS_io_getevents, SYS_io_pgetevents, SYS_io_uring_enter,
                          SYS_accept, SYS_accept4, SYS_connect, SYS_recvfrom, SYS_recvmsg,
                          SYS_recvmmsg, SYS_sendto, SYS_sendmsg, SYS_sendmmsg});
}

bool IsReadOrWrite(std::int64_t number) {
  return IsAnyOf(number, {SYS_read, SYS_readv, SYS_preadv2, SYS_write, SYS_writev, SYS_pwritev2,
                          SYS_sendfile, SYS_splice});
}

}  // namespace

bool WasInterrupted(std::int64_t result) {
  constexpr std::int64_t kRestartIfAsked = -512;  // ERESTARTSYS, the last of the private ones.
  return result == -EINTR || (result >= kResumeUnlessHandled && result <= kRestartIfAsked);
}

bool IsExec(std::int64_t number) { return IsAnyOf(number, {SYS_execve, SYS_execveat}); }

bool LosesNoWorkWhenRepeated(std::int64_t number) {
  return IsResumed(number) || ForgetsItsTimeout(number) || IsReadOrWrite(number) ||
         IsExec(number) || IsAnyOf(number, {SYS_futex, SYS_semop});
}

bool IsWait(const SyscallState& call) {
  if (call.number == SYS_poll) return static_cast<int>(call.arguments[2]) != 0;
  if (IsAnyOf(call.number, {SYS_epoll_wait, SYS_epoll_pwait})) {
    return static_cast<int>(call.arguments[3]) != 0;
  }
  return IsFutexWait(call) ||
         IsAnyOf(call.number, {SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall, SYS_select,
                               SYS_pselect6, SYS_ppoll, SYS_epoll_pwait2, SYS_rt_sigtimedwait,
                               SYS_semtimedop, SYS_io_getevents});
}

bool SurvivesStop(pid_t tid, const SyscallState& call) {
  if (IsAnyOf(call.number, {SYS_read, SYS_readv}))
    return Descriptor(tid, call.arguments[0]).is_pipe();
  return IsFutexWait(call) || IsResumed(call.number);
}

bool StopRestartsTimeout(pid_t tid, const SyscallState& call) {
  const auto is_socket = [&](std::size_t i) {
    return Descriptor(tid, call.arguments[i]).is_socket();
  };
  if (IsReadOrWrite(call.number))
    return is_socket(0) || (call.number == SYS_splice && is_socket(2));
  if (IsAnyOf(call.number, {SYS_epoll_wait, SYS_epoll_pwait})) {
    return static_cast<int>(call.arguments[3]) > 0;
  }
  return ForgetsItsTimeout(call.number);
}

}  // namespace stackpoll
