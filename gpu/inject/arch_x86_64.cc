#include <cpuid.h>
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/ucontext.h>
#include <sys/uio.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <tuple>

#include "gpu/inject/arch.h"
#include "process/arch/arch.h"
#include "process/process.h"
#include "process/system_calls.h"

namespace stackpoll {
namespace {

// The kernel's struct rt_sigframe, as far as rt_sigreturn(2) reads it.
struct SignalFrame {
  std::uint64_t return_address;
  std::uint64_t flags;
  std::uint64_t link;
  stack_t alternate_stack;
  sigcontext machine;
  std::uint64_t signal_mask;
};

template <typename T>
T Get(const std::string& bytes, std::size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

template <typename T>
void Set(std::string& bytes, std::size_t offset, const T& value) {
  std::memcpy(bytes.data() + offset, &value, sizeof value);
}

// Offsets in an XSAVE area.
constexpr std::size_t kSoftwareBytes = 464;
constexpr std::size_t kFeaturesInUse = 512;
constexpr std::size_t kMinimumSize = 576;

constexpr std::uint64_t kX87AndSse = 3;
constexpr std::uint64_t kTileData = 1U << 18U;

std::uint32_t XsaveSize(std::uint64_t features) {
  std::uint32_t end = kMinimumSize;
  for (unsigned feature = 2; feature < 63; ++feature) {
    std::array<unsigned, 4> out{};
    if (((features >> feature) & 1U) == 0) continue;
    __cpuid_count(0xd, feature, out[0], out[1], out[2], out[3]);
    end = std::max(end, out[1] + out[0]);
  }
  return end;
}

// ptrace gives an XSAVE area, and a signal frame holds one with markers around it. If the kernel
// dislikes the markers, it silently restores the SSE registers alone. It expects the size that it
// would have written itself, which includes AMX tiles only for threads that have used them.
std::string MarkForSignalFrame(std::string area) {
  const auto enabled = Get<std::uint64_t>(area, kSoftwareBytes);
  const auto in_use = Get<std::uint64_t>(area, kFeaturesInUse);
  const std::uint64_t features = (enabled & ~kTileData) | in_use | kX87AndSse;
  const std::uint32_t size = XsaveSize(features);
  const std::size_t full_size = std::max<std::size_t>(area.size(), size);
  const _fpx_sw_bytes markers{.magic1 = FP_XSTATE_MAGIC1,
                              .extended_size = size + std::uint32_t{FP_XSTATE_MAGIC2_SIZE},
                              .xstate_bv = features,
                              .xstate_size = size};
  Set(area, kSoftwareBytes, markers);
  area.resize(full_size + FP_XSTATE_MAGIC2_SIZE);
  // Some kernels look for the closing marker at the size we state, and some at the thread's own.
  Set(area, size, std::uint32_t{FP_XSTATE_MAGIC2});
  Set(area, full_size, std::uint32_t{FP_XSTATE_MAGIC2});
  return area;
}

// With no `vector_state` the kernel resets those registers, as a called function expects.
SignalFrame FrameFor(const user_regs_struct& r, std::uint64_t signal_mask,
                     std::uint64_t vector_state, RuntimeAddress signal_return) {
  constexpr std::uint64_t kXstateAndStrictSs = 7;
  // We cannot learn the thread's alternate signal stack. rt_sigreturn keeps it, and carries on,
  // when the frame's setting is invalid.
  constexpr int kInvalidStackFlags = SS_ONSTACK | SS_DISABLE;
  SignalFrame frame{.return_address = Raw(signal_return),
                    .flags = kXstateAndStrictSs,
                    .alternate_stack = {.ss_flags = kInvalidStackFlags},
                    .signal_mask = signal_mask};
  // clang-format off
  frame.machine = {.r8 = r.r8, .r9 = r.r9, .r10 = r.r10, .r11 = r.r11, .r12 = r.r12, .r13 = r.r13,
                   .r14 = r.r14, .r15 = r.r15, .rdi = r.rdi, .rsi = r.rsi, .rbp = r.rbp,
                   .rbx = r.rbx, .rdx = r.rdx, .rax = r.rax, .rcx = r.rcx, .rsp = r.rsp,
                   .rip = r.rip, .eflags = r.eflags};
  // clang-format on
  frame.machine.cs = static_cast<unsigned short>(r.cs);
  frame.machine.__pad0 = static_cast<unsigned short>(r.ss);
  frame.machine.__fpstate_word = vector_state;
  return frame;
}

}  // namespace

std::optional<SyscallState> InterruptedCallOf(const user_regs_struct& registers) {
  const auto [call, result] = CallAtStop(registers);
  if (call.number < 0 || !IsRestartCode(result)) return std::nullopt;
  return call;
}

RuntimeAddress ThreadPointer(const user_regs_struct& registers) {
  return RuntimeAddress{registers.fs_base};
}

std::optional<ThreadContext> SaveContext(const SeizedThread& thread) {
  constexpr std::size_t kMaxXsaveSize = 64 << 10;
  ThreadContext context{.registers = thread.registers()};
  std::string area(kMaxXsaveSize, '\0');
  iovec into{area.data(), area.size()};
  if (ptrace(PTRACE_GETREGSET, thread.tid(), NT_X86_XSTATE, &into) != 0 ||
      into.iov_len < kMinimumSize ||
      ptrace(PTRACE_GETSIGMASK, thread.tid(), sizeof context.signal_mask, &context.signal_mask) !=
          0) {
    return std::nullopt;
  }
  area.resize(into.iov_len);
  context.vector_state = MarkForSignalFrame(std::move(area));
  if (InterruptedCallOf(context.registers)) {
    constexpr std::uint64_t kSyscallLength = 2;
    context.registers.rax = context.registers.orig_rax;
    context.registers.rip -= kSyscallLength;
  }
  return context;
}

std::optional<RuntimeAddress> FindErrno(const SeizedThread& thread, RuntimeAddress errno_location) {
  // mov OFFSET(%rip), %rax; add %fs:0, %rax
  constexpr std::string_view kLoad = "\x48\x8b\x05";
  constexpr std::string_view kAddThreadPointer = "\x64\x48\x03\x04\x25";
  constexpr std::size_t kLoadLength = 7;
  std::string code(32, '\0');
  ReadMemory(thread.tid(), errno_location, std::as_writable_bytes(std::span{code}));
  const std::size_t load = code.find(kLoad);
  const std::size_t add = code.find(kAddThreadPointer);
  if (add == std::string::npos || load > add || add - load < kLoadLength) return std::nullopt;
  const auto distance = std::int64_t{Get<std::int32_t>(code, load + kLoad.size())};
  const RuntimeAddress slot{Raw(errno_location) + load + kLoadLength +
                            static_cast<std::uint64_t>(distance)};
  const auto offset = ReadValue<std::uint64_t>(thread.tid(), slot);
  if (!offset) return std::nullopt;
  return RuntimeAddress{thread.registers().fs_base + *offset};
}

CallChain BuildCallChain(const ThreadContext& context, std::span<const RemoteCall> calls,
                         RuntimeAddress signal_return, RuntimeAddress top) {
  // A frame starts with a return address, so it lies where the ABI has one: 8 past 16 bytes.
  constexpr std::uint64_t kStride = (sizeof(SignalFrame) + 15) / 16 * 16;
  constexpr std::uint64_t kXsaveAlignment = 64;
  const std::uint64_t vector_state =
      (Raw(top) - context.vector_state.size()) / kXsaveAlignment * kXsaveAlignment;
  const std::uint64_t first = vector_state - 8 - (calls.size() + 1) * kStride;

  CallChain chain{.address = RuntimeAddress{first}, .registers = context.registers};
  chain.bytes.resize(vector_state - first);
  chain.bytes += context.vector_state;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    user_regs_struct entry{.cs = context.registers.cs, .ss = context.registers.ss};
    entry.rip = Raw(calls[i].function);
    entry.rsp = first + (i + 1) * kStride;
    std::tie(entry.rdi, entry.rsi, entry.rdx) = std::tuple_cat(calls[i].arguments);
    Set(chain.bytes, i * kStride, FrameFor(entry, ~std::uint64_t{0}, 0, signal_return));
  }
  Set(chain.bytes, calls.size() * kStride,
      FrameFor(context.registers, context.signal_mask, vector_state, signal_return));

  chain.registers.rip = Raw(signal_return);
  chain.registers.rsp = first + sizeof(std::uint64_t);
  chain.registers.orig_rax = ~std::uint64_t{0};  // The kernel must not restart a call from here.
  return chain;
}

}  // namespace stackpoll
