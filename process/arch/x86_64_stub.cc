#include <elf.h>

#include <algorithm>
#include <cstddef>

#include "base/byte_reader.h"
#include "process/arch/arch.h"
#include "process/ptrace/remainder_stub.h"
#include "process/ptrace/tracee.h"

// The stack pointer is at a StubFrame throughout, so a signal handler leaves that alone. A system
// call keeps every register but rax, rcx and r11, and so does this. It makes no call or return,
// which a shadow stack would notice.
asm(R"(
  .pushsection .rodata
  .globl kStubStart, kStubAfterCall, kStubEnd
  .hidden kStubStart, kStubAfterCall, kStubEnd
kStubStart:
  mov 8(%rsp), %rcx         # step
  mov 0(%rcx), %rax
  mov 8(%rcx), %rdi
  mov 16(%rcx), %rsi
  mov 24(%rcx), %rdx
  mov 32(%rcx), %r10
  mov 40(%rcx), %r8
  mov 48(%rcx), %r9
  syscall
kStubAfterCall:
  mov 8(%rsp), %rcx
  mov 56(%rcx), %rdi        # count_at
  test %rdi, %rdi
  jz 1f
  test %rax, %rax
  jle 2f
  mov 64(%rcx), %esi        # base
  add %eax, %esi
  mov %esi, (%rdi)
  cmp 72(%rcx), %rax        # expected
  jne 2f
1:
  add $80, %rcx
  mov %rcx, 8(%rsp)
  cmp 16(%rsp), %rcx        # steps_end
  jb kStubStart
2:
  mov 24(%rsp), %rax
  mov 32(%rsp), %rdi
  mov 40(%rsp), %rsi
  mov 48(%rsp), %rdx
  mov 56(%rsp), %r10
  mov 64(%rsp), %r8
  mov 72(%rsp), %r9
  mov 80(%rsp), %rcx        # pc
  mov 88(%rsp), %r11        # flags
  push %r11
  popfq
  mov 96(%rsp), %rsp
  jmp *%rcx
  .fill 144 - (. - kStubStart), 1, 0xcc
kStubEnd:
  .popsection
)");
extern "C" const std::byte kStubStart[], kStubAfterCall[], kStubEnd[];

namespace stackpoll {
namespace {

constexpr std::uint64_t kStubBytes = 144;
constexpr std::uint64_t kStubPageBytes = 4096;

struct StubFrame {
  // Another layout needs another value, since a thread can outlast the profiler in the stub.
  static constexpr std::uint64_t kMark = 0x3174'7365'722d'7073;

  std::uint64_t mark = 0;
  std::uint64_t step = 0;
  std::uint64_t steps_end = 0;
  // The interrupted call.
  std::uint64_t result = 0;
  std::array<std::uint64_t, 6> arguments{};
  std::uint64_t pc = 0;
  std::uint64_t flags = 0;
  std::uint64_t sp = 0;
  std::uint32_t number = 0;
  bool may_time_out = false;
};
static_assert(offsetof(StubFrame, sp) == 96 && sizeof(RemainderStep) == 80);

// How far `pc` would be into a stub, which always ends with its page.
std::uint64_t OffsetInStub(std::uint64_t pc) {
  return pc % kStubPageBytes - (kStubPageBytes - kStubBytes);
}

std::uint64_t OffsetAfterCall() { return static_cast<std::uint64_t>(kStubAfterCall - kStubStart); }

// Where the code of the ELF image at `base` ends; 0 if there is none. All of the vDSO is mapped as
// code, up to its table of sections.
std::uint64_t EndOfCode(pid_t tid, std::uint64_t base, bool vdso) {
  const auto header = Peek<Elf64_Ehdr>(tid, base);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return 0;
  if (vdso) return base + header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
  for (std::uint64_t i = 0; i < header.e_phnum; ++i) {
    const auto part = Peek<Elf64_Phdr>(tid, base + header.e_phoff + i * sizeof(Elf64_Phdr));
    if (part.p_type == PT_LOAD && (part.p_flags & PF_X) != 0)
      return (header.e_type == ET_DYN ? base : 0) + part.p_vaddr + part.p_memsz;
  }
  return 0;
}

// The vDSO, the dynamic loader and the program are never unmapped.
std::optional<std::uint64_t> InstallStub(pid_t tid) {
  const std::span<const std::byte> code(kStubStart, kStubEnd);
  const ProcText auxv({tid, "auxv"});
  for (const int image : {AT_SYSINFO_EHDR, AT_BASE, AT_PHDR}) {
    const std::uint64_t base =
        AuxiliaryValue(auxv, static_cast<std::uint64_t>(image)) / kStubPageBytes * kStubPageBytes;
    const std::uint64_t end = EndOfCode(tid, base, image == AT_SYSINFO_EHDR);
    const std::uint64_t at = ((end - 1) | (kStubPageBytes - 1)) + 1 - kStubBytes;
    std::array<std::byte, kStubBytes> there{};
    if (end == 0 || at < end || !PeekMemory(tid, at, there)) continue;
    if (std::ranges::equal(there, code)) return at;
    const auto is_free = [](std::byte is, std::byte ours) {
      return is == ours || is == std::byte{};
    };
    if (std::ranges::equal(there, code, is_free) && PokeMemory(tid, at, code)) return at;
  }
  return std::nullopt;
}

// The argument registers hold the step's, so those of the interrupted call come from the frame.
user_regs_struct CutCallOf(const StubFrame& frame, user_regs_struct r) {
  std::tie(r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9) = std::tuple_cat(frame.arguments);
  r.orig_rax = frame.number;
  r.rax = frame.result;
  r.rip = r.rcx = frame.pc;
  r.eflags = r.r11 = frame.flags;
  r.rsp = frame.sp;
  return r;
}

}  // namespace

std::optional<user_regs_struct> PrepareStub(pid_t tid, const user_regs_struct& registers,
                                            Remainder& remainder) {
  const std::optional<std::uint64_t> stub = InstallStub(tid);
  if (!stub) return std::nullopt;
  const std::uint64_t steps_end = remainder.bottom();
  const std::uint64_t frame = steps_end - remainder.steps().size_bytes() - sizeof(StubFrame);
  for (RemainderStep& step : remainder.steps()) {
    if (step.count_at == RemainderStep::kCallsResult)
      step.count_at = frame + offsetof(StubFrame, result);
  }
  const auto [call, result] = CallAtStop(registers);
  remainder.PlaceOne(StubFrame{.mark = StubFrame::kMark,
                               .step = remainder.Place(remainder.steps()),
                               .steps_end = steps_end,
                               .result = static_cast<std::uint64_t>(result),
                               .arguments = call.arguments,
                               .pc = call.pc,
                               .flags = registers.eflags,
                               .sp = call.sp,
                               .number = static_cast<std::uint32_t>(call.number),
                               .may_time_out = remainder.may_time_out});
  if (!PokeMemory(tid, frame, remainder.bytes())) return std::nullopt;
  user_regs_struct in_stub = registers;
  in_stub.rip = *stub;
  in_stub.rsp = frame;
  in_stub.orig_rax = ~std::uint64_t{0};  // The kernel must not restart a call from there.
  return in_stub;
}

std::optional<StubState> ReadStub(pid_t tid, const user_regs_struct& registers) {
  const std::uint64_t offset = OffsetInStub(registers.rip);
  if (offset > OffsetAfterCall()) return std::nullopt;
  auto frame = Peek<StubFrame>(tid, registers.rsp);
  const auto code = Peek<std::array<std::byte, kStubBytes>>(tid, registers.rip - offset);
  if (frame.mark != StubFrame::kMark || !std::equal(code.begin(), code.end(), kStubStart))
    return std::nullopt;
  StubState state{.step = Peek<RemainderStep>(tid, frame.step),
                  .last = frame.step + sizeof(RemainderStep) == frame.steps_end,
                  .may_time_out = frame.may_time_out};
  if (offset == OffsetAfterCall()) state.result = static_cast<std::int64_t>(registers.rax);
  if (state.result > 0 && state.step.count_at != RemainderStep::kNowhere) {
    auto halves = Peek<std::array<std::uint32_t, 2>>(tid, state.step.count_at);
    halves[0] = static_cast<std::uint32_t>(state.step.base + registers.rax);
    PokeMemory(tid, state.step.count_at, std::as_bytes(std::span{halves}));
    frame = Peek<StubFrame>(tid, registers.rsp);
  }
  state.cut_call = CutCallOf(frame, registers);
  return state;
}

bool SeeThroughStub(Registers& registers, std::span<const std::byte> stack) {
  if (OffsetInStub(registers.pc()) >= kStubBytes) return false;
  const auto frame = ByteReader(stack).Take<StubFrame>();
  if (frame.mark != StubFrame::kMark) return false;
  registers.values[Registers::kStackPointer] = frame.sp;
  registers.values[Registers::kProgramCounter] = frame.pc;
  return true;
}

}  // namespace stackpoll
