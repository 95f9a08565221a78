#include "process/ptrace/remainder.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>

#include <algorithm>
#include <climits>

#include "base/text.h"
#include "process/arch/arch.h"
#include "process/ptrace/descriptor.h"
#include "process/ptrace/tracee.h"
#include "process/system_calls.h"

namespace stackpoll {
namespace {

// The kernel's MAX_RW_COUNT: no call moves more.
constexpr std::uint64_t kMostBytesPerCall = 0x7ffff000;

// At most this many parts of a vector are copied. A goroutine has only about 680 bytes of free
// stack.
constexpr std::size_t kMostCopiedParts = 4;

// How a call that moves bytes takes its arguments. Its descriptor comes first, then the data.
struct Transfer {
  enum Shape { kBuffer, kVector, kMessage, kBatch };
  enum Way { kIn, kOut };
  static constexpr std::size_t kNone = 0;

  std::int64_t number;
  Shape shape;
  Way way;
  std::size_t offset = kNone;
  std::size_t socket_flags = kNone;
};

constexpr auto kTransfers = std::to_array<Transfer>({
    {SYS_read, Transfer::kBuffer, Transfer::kIn},
    {SYS_write, Transfer::kBuffer, Transfer::kOut},
    {SYS_pread64, Transfer::kBuffer, Transfer::kIn, 3},
    {SYS_pwrite64, Transfer::kBuffer, Transfer::kOut, 3},
    {SYS_readv, Transfer::kVector, Transfer::kIn},
    {SYS_writev, Transfer::kVector, Transfer::kOut},
    {SYS_preadv, Transfer::kVector, Transfer::kIn, 3},
    {SYS_pwritev, Transfer::kVector, Transfer::kOut, 3},
    {SYS_preadv2, Transfer::kVector, Transfer::kIn, 3},
    {SYS_pwritev2, Transfer::kVector, Transfer::kOut, 3},
    {SYS_recvfrom, Transfer::kBuffer, Transfer::kIn, Transfer::kNone, 3},
    {SYS_sendto, Transfer::kBuffer, Transfer::kOut, Transfer::kNone, 3},
    {SYS_recvmsg, Transfer::kMessage, Transfer::kIn, Transfer::kNone, 2},
    {SYS_sendmsg, Transfer::kMessage, Transfer::kOut, Transfer::kNone, 2},
    {SYS_recvmmsg, Transfer::kBatch, Transfer::kIn, Transfer::kNone, 3},
    {SYS_sendmmsg, Transfer::kBatch, Transfer::kOut, Transfer::kNone, 3},
});

// Null for any other call.
const Transfer* TransferOf(std::int64_t number) {
  const auto* found = std::ranges::find(kTransfers, number, &Transfer::number);
  return found != kTransfers.end() ? found : nullptr;
}

// From Linux 5.10 on, sendfile moves only what fits into a pipe.
bool SendfileWaitsForPipes() {
  utsname system{};
  return uname(&system) == 0 && strverscmp(system.release, "5.10") < 0;
}

// Plans the rest of one of kTransfers.
class TransferPlanner {
 public:
  TransferPlanner(pid_t tid, const Transfer& transfer, const RemainderStep& call, Remainder& rest)
      : tid_(tid), transfer_(transfer), call_(call), rest_(rest) {}

  void Plan() {
    const auto& argument = call_.arguments;
    switch (transfer_.shape) {
      case Transfer::kBuffer:
        return PlanBuffer();
      case Transfer::kVector:
        return PlanVector(argument[1], argument[2]);
      case Transfer::kMessage:
        return PlanMessage(Peek<msghdr>(tid_, argument[1]));
      case Transfer::kBatch:
        return PlanBatch();
    }
  }

 private:
  std::uint64_t flags() const {
    return transfer_.socket_flags != Transfer::kNone ? call_.arguments[transfer_.socket_flags] : 0;
  }

  // Where the rest begins in the file, or -1 for its position.
  std::int64_t offset(std::uint64_t done) const {
    const auto start = static_cast<std::int64_t>(call_.arguments[transfer_.offset]);
    if (transfer_.offset == Transfer::kNone || start < 0) return -1;
    return start + static_cast<std::int64_t>(done);
  }

  // How many bytes the call waits for, if it asks for that many. This is only asked of a call that
  // has returned short, since it takes some microseconds.
  std::uint64_t BytesAwaited() {
    const bool takes_flags = call_.number == SYS_preadv2 || call_.number == SYS_pwritev2;
    if ((flags() & MSG_DONTWAIT) != 0 || (takes_flags && (call_.arguments[5] & RWF_NOWAIT) != 0))
      return 0;
    const Descriptor file(tid_, call_.arguments[0]);
    const auto all_if = [](bool waits) { return waits ? kMostBytesPerCall : 0; };
    rest_.may_time_out = file.is_socket();
    if (transfer_.way == Transfer::kOut) {
      // Only the forms with flags can be told not to raise SIGPIPE.
      if (file.is_socket() && transfer_.socket_flags == Transfer::kNone &&
          !HasOwnSeccompFilter(tid_))
        form_ = TransferOf(transfer_.shape == Transfer::kBuffer ? SYS_sendto : SYS_sendmsg);
      if (file.is_pipe() || file.is_socket()) return all_if(!file.IsNonBlocking());
      return all_if(file.is_character_device() ||
                    (file.IsStoredFile() && !file.HasReachedSizeLimit()));
    }
    if (file.is_socket()) {
      return all_if((flags() & (MSG_WAITALL | MSG_OOB | MSG_ERRQUEUE)) == MSG_WAITALL &&
                    !file.IsNonBlocking() && file.IsByteStream());
    }
    if (file.IsStoredFile()) return all_if(file.HasDataAt(offset(call_.base)));
    return file.IsEndless() ? kMostBytesPerCall : BytesAwaitedOf(file.TerminalModes());
  }

  // With VTIME, the read ends when no further byte comes in time. The rest would not begin to count
  // until its first, so it polls for that.
  std::uint64_t BytesAwaitedOf(const std::optional<termios>& modes) {
    if (!modes || (modes->c_lflag & ICANON) != 0) return 0;
    const std::uint64_t tenths = modes->c_cc[VTIME];
    if (tenths == 0 || call_.base >= modes->c_cc[VMIN]) return modes->c_cc[VMIN];
    if (HasOwnSeccompFilter(tid_)) return 0;
    const pollfd readable{static_cast<int>(call_.arguments[0]), POLLIN, 0};
    rest_.Add({.number = SYS_poll,
               .arguments = {rest_.PlaceOne(readable), 1, tenths * 100},
               .count_at = rest_.PlaceOne(std::uint64_t{}),
               .expected = 1});
    rest_.may_time_out = true;
    return modes->c_cc[VMIN];
  }

  // MSG_PEEK has consumed nothing, and starts again.
  std::uint64_t done() const { return (flags() & MSG_PEEK) != 0 ? 0 : call_.base; }

  void AddStep(std::uint64_t done, std::uint64_t bytes, std::uint64_t data, std::uint64_t count) {
    RemainderStep step = call_;
    if (form_ != &transfer_) step.arguments = {call_.arguments[0]};
    step.number = form_->number;
    step.base = done;
    step.expected = bytes;
    if (form_->shape == Transfer::kMessage) {
      step.arguments[1] = rest_.PlaceOne(msghdr{.msg_iov = reinterpret_cast<iovec*>(data),
                                                .msg_iovlen = static_cast<size_t>(count)});
    } else {
      step.arguments[1] = data;
      step.arguments[2] = count;
    }
    if (offset(done) >= 0) step.arguments[transfer_.offset] += done;
    if (form_->socket_flags != Transfer::kNone && form_->way == Transfer::kOut) {
      // The call has connected, and has had its one notification. It would raise no SIGPIPE.
      step.arguments[form_->socket_flags] =
          (flags() & ~std::uint64_t{MSG_FASTOPEN | MSG_ZEROCOPY}) | MSG_NOSIGNAL;
    }
    rest_.Add(step);
  }

  void PlanBuffer() {
    if (call_.base >= call_.arguments[2]) return;
    const std::uint64_t size = std::min(call_.arguments[2], BytesAwaited());
    if (call_.base >= size) return;
    AddStep(done(), size - done(), call_.arguments[1] + done(), size - done());
  }

  // The first parts of the rest are copied. Any others are taken from the caller's own array.
  void PlanVector(std::uint64_t address, std::uint64_t count) {
    std::array<iovec, IOV_MAX> room;
    const std::span parts = std::span{room}.first(std::min<std::uint64_t>(count, room.size()));
    if (!PeekMemory(tid_, address, std::as_writable_bytes(parts))) return;
    std::uint64_t size = 0;
    for (const iovec& part : parts) size += std::min(part.iov_len, kMostBytesPerCall);
    if (call_.base < size) size = std::min(size, BytesAwaited());
    if (call_.base >= size) return;

    if (done() == 0) return AddStep(0, size, address, count);

    std::size_t next = 0;
    std::uint64_t start = 0;  // Of that part.
    while (start + parts[next].iov_len <= done()) start += parts[next++].iov_len;
    const std::size_t first = next;
    for (; next < first + kMostCopiedParts && start < size; ++next) {
      iovec& part = parts[next];
      const std::uint64_t skipped = next == first ? done() - start : 0;
      const std::uint64_t length = std::min(part.iov_len, size - start);
      part = {static_cast<char*>(part.iov_base) + skipped, length - skipped};
      start += length;
    }
    AddStep(done(), start - done(), rest_.Place(parts.subspan(first, next - first)), next - first);

    const std::size_t later = next;
    std::uint64_t end = start;
    while (next < parts.size() && parts[next].iov_len <= size - end) end += parts[next++].iov_len;
    if (end > start) AddStep(start, end - start, address + later * sizeof(iovec), next - later);
  }

  // Control messages were sent with the first bytes. On receiving, the kernel has overwritten
  // msg_controllen, and ends the call by itself when a control message arrives.
  void PlanMessage(const msghdr& header) {
    if (transfer_.way == Transfer::kIn && header.msg_control != nullptr) return;
    PlanVector(reinterpret_cast<std::uint64_t>(header.msg_iov), header.msg_iovlen);
  }

  void PlanBatch() {
    const auto& argument = call_.arguments;
    if ((flags() & (MSG_DONTWAIT | MSG_WAITFORONE)) != 0) return;
    const bool receives = transfer_.way == Transfer::kIn;
    if (receives && argument[4] != 0) {
      const auto left = Peek<timespec>(tid_, argument[4]);
      if (left.tv_sec == 0 && left.tv_nsec == 0) return;
    }
    const std::uint64_t next = argument[1] + call_.base * sizeof(mmsghdr);
    const std::uint64_t wanted = static_cast<std::uint32_t>(argument[2]);
    const std::uint64_t count = receives ? wanted : std::min<std::uint64_t>(wanted, IOV_MAX);
    const bool more = call_.base < count && !Descriptor(tid_, argument[0]).IsNonBlocking();
    RemainderStep others = call_;
    others.arguments[1] = next;
    if (more && receives) {
      // recvmmsg leaves the interruption in the socket, as an error for the next call.
      rest_.Add({.number = call_.number, .arguments = {argument[0], next}});
    }
    PlanLastMessage(next - sizeof(mmsghdr));
    if (!more) return;
    others.arguments[2] = others.expected = count - call_.base;
    rest_.Add(others);
    rest_.may_time_out = true;
  }

  // On a stream, the last message of a batch counts though only part of it has moved.
  void PlanLastMessage(std::uint64_t address) {
    const auto last = Peek<mmsghdr>(tid_, address);
    const std::int64_t number = transfer_.way == Transfer::kIn ? SYS_recvmsg : SYS_sendmsg;
    const RemainderStep alone{.number = number,
                              .arguments = {call_.arguments[0], address, flags()},
                              .count_at = address + offsetof(mmsghdr, msg_len),
                              .base = last.msg_len};
    TransferPlanner(tid_, *TransferOf(number), alone, rest_).Plan();
  }

  pid_t tid_;
  const Transfer& transfer_;
  const Transfer* form_ = &transfer_;  // Of the steps.
  const RemainderStep& call_;          // With what it has done as its base.
  Remainder& rest_;
};

// For a call whose argument `size` counts the bytes to move, to or from argument `buffer` if any.
void PlanCount(RemainderStep call, std::size_t size, std::optional<std::size_t> buffer,
               Remainder& rest) {
  const std::uint64_t wanted = std::min(call.arguments[size], kMostBytesPerCall);
  if (call.base >= wanted) return;
  call.arguments[size] = call.expected = wanted - call.base;
  if (buffer) call.arguments[*buffer] += call.base;
  rest.Add(call);
}

// A copy within one file would go on into what it has appended.
void PlanCopy(pid_t tid, const RemainderStep& call, std::size_t from, std::size_t to,
              std::size_t size, Remainder& rest) {
  const Descriptor out(tid, call.arguments[to]);
  if ((out.is_pipe() && !SendfileWaitsForPipes()) || out.HasReachedSizeLimit() ||
      out.IsSameFile(Descriptor(tid, call.arguments[from]))) {
    return;
  }
  rest.may_time_out = out.is_socket();
  PlanCount(call, size, std::nullopt, rest);
}

// Out of a pipe, it moves what is there and waits for no more. Into one, it moves what fits.
void PlanSplice(pid_t tid, RemainderStep call, Remainder& rest) {
  const Descriptor out(tid, call.arguments[2]);
  if (out.is_pipe() || out.HasReachedSizeLimit()) return;
  rest.may_time_out = out.is_socket();
  call.arguments[5] |= SPLICE_F_NONBLOCK;
  PlanCount(call, 4, std::nullopt, rest);
}

void PlanEvents(RemainderStep call, Remainder& rest) {
  auto& [context, least, most, events, timeout, mask] = call.arguments;
  if (call.base >= least) return;
  least -= call.base;
  call.expected = most -= call.base;
  events += call.base * sizeof(io_event);
  rest.may_time_out = timeout != 0;
  rest.Add(call);
}

// How many completions a ring holds. Nothing if the kernel does not say, or if a request has timed
// out (ETIME), which ends any wait.
std::optional<std::uint64_t> CompletionsOf(pid_t tid, std::uint64_t ring) {
  const ProcText text({tid, "fdinfo", static_cast<int>(ring)});
  const std::string_view info = text.get();
  if (!Contains(info, "CqTail:") || !Contains(info, "PollList:") || Contains(info, "res:-62,"))
    return std::nullopt;
  return static_cast<std::uint32_t>(StatusNumber(info, "CqTail") - StatusNumber(info, "CqHead"));
}

// It returns what it has submitted, whether or not its wait was interrupted. A wait whose
// completions are there returns at once.
void PlanRingWait(pid_t tid, RemainderStep call, Remainder& rest) {
  auto& [ring, to_submit, least, flags, options, size] = call.arguments;
  if (call.base != static_cast<std::uint32_t>(to_submit) ||
      static_cast<std::uint32_t>(least) == 0 || (flags & IORING_ENTER_GETEVENTS) == 0) {
    return;
  }
  constexpr std::uint64_t kOptionsByIndex = 1U << 6U;  // IORING_ENTER_EXT_ARG_REG
  rest.may_time_out = true;
  if ((flags & (IORING_ENTER_EXT_ARG | kOptionsByIndex)) != IORING_ENTER_EXT_ARG ||
      Peek<io_uring_getevents_arg>(tid, options).ts == 0) {
    // A timeout that has just ended the first wait would not end this one. So it is for one more
    // completion at a time, each followed by a new plan.
    const std::optional<std::uint64_t> present =
        (flags & IORING_ENTER_REGISTERED_RING) == 0 ? CompletionsOf(tid, ring) : std::nullopt;
    if (present >= static_cast<std::uint32_t>(least)) return;
    least = present.value_or(0) + 1;
    rest.may_time_out = !present;
  }
  to_submit = 0;
  call.count_at = RemainderStep::kNowhere;
  rest.Add(call);
}

// A set-user-ID program gets no privileges if a tracer without them has its thread during exec.
// None of its code has run yet, so it is started again.
void PlanExec(pid_t tid, std::uint64_t sp, Remainder& rest) {
  const ProcText auxv({tid, "auxv"});
  const auto value = [&](std::uint64_t type) { return AuxiliaryValue(auxv, type); };
  if (value(AT_SECURE) == 0 || value(AT_UID) != value(AT_EUID) || value(AT_GID) != value(AT_EGID))
    return;
  std::array<char, 512> path{};
  if (readlink(ProcPath(tid, "exe").get(), path.data(), path.size() - 1) < 0) return;
  const std::uint64_t arguments = sp + sizeof(char*);
  const std::uint64_t environment = arguments + (Peek<std::uint64_t>(tid, sp) + 1) * sizeof(char*);
  rest.Add({.number = SYS_execve, .arguments = {rest.PlaceOne(path), arguments, environment}});
  rest.untraced = true;
}

}  // namespace

Remainder PlanRemainder(pid_t tid, const SyscallState& call, std::int64_t result) {
  Remainder rest(call.sp - kRedZoneBytes);
  const RemainderStep cut{.number = call.number,
                          .arguments = call.arguments,
                          .count_at = RemainderStep::kCallsResult,
                          .base = static_cast<std::uint64_t>(result)};
  if (result >= 0 && call.number == SYS_io_uring_enter) PlanRingWait(tid, cut, rest);
  if (result == 0 && IsExec(call.number)) PlanExec(tid, call.sp, rest);
  if (result <= 0) return rest;
  switch (call.number) {
    case SYS_getrandom:
      PlanCount(cut, 1, 0, rest);
      break;
    case SYS_getdents:
    case SYS_getdents64:
      PlanCount(cut, 2, 1, rest);
      break;
    case SYS_copy_file_range:
      PlanCopy(tid, cut, 0, 2, 4, rest);
      break;
    case SYS_sendfile:
      PlanCopy(tid, cut, 1, 0, 3, rest);
      break;
    case SYS_splice:
      PlanSplice(tid, cut, rest);
      break;
    case SYS_io_getevents:
    case SYS_io_pgetevents:
      PlanEvents(cut, rest);
      break;
    default:
      if (const Transfer* transfer = TransferOf(call.number))
        TransferPlanner(tid, *transfer, cut, rest).Plan();
  }
  return rest;
}

}  // namespace stackpoll
