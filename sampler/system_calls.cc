#include "sampler/system_calls.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/futex.h>
#include <linux/major.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <initializer_list>

#include "base/text.h"

namespace stackpoll {
namespace {

bool IsAnyOf(std::int64_t number, std::initializer_list<std::int64_t> numbers) {
  return std::ranges::find(numbers, number) != numbers.end();
}

bool IsFutexWait(const SyscallState& call) {
  const int operation = static_cast<int>(call.arguments[1]) & FUTEX_CMD_MASK;
  return call.number == SYS_futex && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
}

struct stat StatusOfDescriptor(const Process& process, pid_t tid, std::uint64_t fd) {
  struct stat status {};
  const std::string path = fmt::format("task/{}/fd/{}", tid, static_cast<int>(fd));
  fstatat(process.directory(), path.c_str(), &status, 0);
  return status;
}

bool WaitsForRoom(const Process& process, pid_t tid, std::uint64_t fd) {
  const mode_t mode = StatusOfDescriptor(process, tid, fd).st_mode;
  if (!S_ISFIFO(mode) && !S_ISSOCK(mode) && !S_ISCHR(mode)) return false;
  const std::string name = fmt::format("fdinfo/{}", static_cast<int>(fd));
  const std::string info = process.ReadThreadFile(tid, name.c_str());
  return (ParseInteger<int>(StatusField(info, "flags"), 8).value_or(0) & O_NONBLOCK) == 0;
}

std::uint64_t VectorBytes(pid_t tid, std::uint64_t address, std::uint64_t count) {
  std::vector<iovec> parts(std::min<std::uint64_t>(count, IOV_MAX));
  ReadMemory(tid, RuntimeAddress{address}, std::as_writable_bytes(std::span{parts}));
  std::uint64_t bytes = 0;
  for (const iovec& part : parts) bytes += part.iov_len;
  return bytes;
}

std::uint64_t MessageBytes(pid_t tid, std::uint64_t address) {
  const msghdr header = ReadValue<msghdr>(tid, RuntimeAddress{address}).value_or(msghdr{});
  return VectorBytes(tid, reinterpret_cast<std::uint64_t>(header.msg_iov), header.msg_iovlen);
}

std::uint64_t BytesToSend(pid_t tid, const SyscallState& call) {
  const auto& argument = call.arguments;
  switch (call.number) {
    case SYS_write:
      return argument[2];
    case SYS_sendfile:
      return argument[3];
    case SYS_writev:
    case SYS_pwritev2:
      return VectorBytes(tid, argument[1], argument[2]);
    case SYS_sendto:
      return (argument[3] & MSG_DONTWAIT) != 0 ? 0 : argument[2];
    case SYS_sendmsg:
      return (argument[2] & MSG_DONTWAIT) != 0 ? 0 : MessageBytes(tid, argument[1]);
    default:
      return 0;
  }
}

}  // namespace

bool CanReissueAfterEintr(std::int64_t number) {
  return IsAnyOf(
      number,
      {SYS_epoll_wait, SYS_epoll_pwait,  SYS_epoll_pwait2,   SYS_rt_sigtimedwait, SYS_semop,
       SYS_semtimedop, SYS_io_getevents, SYS_io_uring_enter, SYS_accept,          SYS_accept4,
       SYS_connect,    SYS_recvfrom,     SYS_recvmsg,        SYS_recvmmsg,        SYS_sendto,
       SYS_sendmsg,    SYS_sendmmsg,     SYS_read,           SYS_readv,           SYS_write,
       SYS_writev,     SYS_sendfile,     SYS_splice,         SYS_preadv2,         SYS_pwritev2});
}

bool WasInterrupted(std::int64_t result) {
  // From ERESTART_RESTARTBLOCK to ERESTARTSYS, which are private to the kernel.
  return result == -EINTR || (result >= -516 && result <= -512);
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

bool SurvivesStop(const Process& process, pid_t tid, const SyscallState& call) {
  if (IsAnyOf(call.number, {SYS_read, SYS_readv})) {
    return S_ISFIFO(StatusOfDescriptor(process, tid, call.arguments[0]).st_mode);
  }
  return IsFutexWait(call) ||
         IsAnyOf(call.number,
                 {SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall, SYS_poll, SYS_ppoll,
                  SYS_select, SYS_pselect6, SYS_pause, SYS_rt_sigsuspend, SYS_wait4, SYS_waitid});
}

bool StopRestartsTimeout(const Process& process, pid_t tid, const SyscallState& call) {
  if (IsAnyOf(call.number, {SYS_read, SYS_readv, SYS_preadv2, SYS_write, SYS_writev, SYS_pwritev2,
                            SYS_sendfile})) {
    return S_ISSOCK(StatusOfDescriptor(process, tid, call.arguments[0]).st_mode);
  }
  if (IsAnyOf(call.number, {SYS_epoll_wait, SYS_epoll_pwait})) {
    return static_cast<int>(call.arguments[3]) > 0;
  }
  return call.number != SYS_semop && CanReissueAfterEintr(call.number);
}

std::uint64_t InterruptibleTransferSize(const Process& process, pid_t tid,
                                        const SyscallState& call) {
  const auto& argument = call.arguments;
  switch (call.number) {
    case SYS_recvfrom:
      return (argument[3] & MSG_WAITALL) != 0 ? argument[2] : 0;
    case SYS_recvmsg:
      return (argument[2] & MSG_WAITALL) != 0 ? MessageBytes(tid, argument[1]) : 0;
    case SYS_sendmmsg:
    case SYS_recvmmsg: {
      const bool waits_for_all =
          argument[2] > 1 && (argument[3] & (MSG_DONTWAIT | MSG_WAITFORONE)) == 0;
      return waits_for_all && WaitsForRoom(process, tid, argument[0]) ? argument[2] : 0;
    }
    case SYS_io_getevents:
      return argument[1] > 1 ? argument[1] : 0;
    case SYS_getrandom:
      return argument[1] > PIPE_BUF ? argument[1] : 0;
    case SYS_read: {
      // /dev/zero and /dev/urandom look for signals after each page.
      if (argument[2] <= PIPE_BUF) return 0;
      const struct stat status = StatusOfDescriptor(process, tid, argument[0]);
      return S_ISCHR(status.st_mode) && major(status.st_rdev) == MEM_MAJOR ? argument[2] : 0;
    }
    default: {
      const std::uint64_t bytes = BytesToSend(tid, call);
      return bytes > PIPE_BUF && WaitsForRoom(process, tid, argument[0]) ? bytes : 0;
    }
  }
}

bool IsCountedInIo(std::int64_t number) {
  return IsAnyOf(number, {SYS_write, SYS_writev, SYS_read});
}

}  // namespace stackpoll
