#include <Zydis/Zydis.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <set>
#include <vector>

#include "sampler/arch.h"

namespace stackpoll {
namespace {

struct Instruction {
  ZydisDecodedInstruction head;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;

  bool OperandIs(std::size_t index, ZydisRegister name) const {
    return operands[index].type == ZYDIS_OPERAND_TYPE_REGISTER && operands[index].reg.value == name;
  }
  std::optional<std::int64_t> Immediate(std::size_t index) const {
    if (operands[index].type != ZYDIS_OPERAND_TYPE_IMMEDIATE) return std::nullopt;
    return operands[index].imm.value.s;
  }
  bool Writes(ZydisRegister name) const {
    return std::any_of(operands.begin(), operands.begin() + head.operand_count, [&](const auto& o) {
      return o.type == ZYDIS_OPERAND_TYPE_REGISTER &&
             (o.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0 &&
             ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, o.reg.value) == name;
    });
  }
};

std::optional<Instruction> Decode(std::span<const std::byte> code) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  Instruction instruction{};
  const ZyanStatus status = ZydisDecoderDecodeFull(&decoder, code.data(), code.size(),
                                                   &instruction.head, instruction.operands.data());
  if (!ZYAN_SUCCESS(status)) return std::nullopt;
  return instruction;
}

// rbp less rsp, or one of these two.
using Height = std::int64_t;
constexpr Height kNoFrame = INT64_MIN;
constexpr Height kVariable = INT64_MAX;

Height HeightAfter(const Instruction& instruction, Height height) {
  const ZydisMnemonic name = instruction.head.mnemonic;
  if (name == ZYDIS_MNEMONIC_MOV && instruction.OperandIs(0, ZYDIS_REGISTER_RBP) &&
      instruction.OperandIs(1, ZYDIS_REGISTER_RSP)) {
    return 0;
  }
  if (height == kNoFrame || instruction.Writes(ZYDIS_REGISTER_RBP)) return kNoFrame;
  if (name == ZYDIS_MNEMONIC_CALL || !instruction.Writes(ZYDIS_REGISTER_RSP)) return height;
  if (name == ZYDIS_MNEMONIC_LEA && instruction.operands[1].mem.base == ZYDIS_REGISTER_RBP &&
      instruction.operands[1].mem.index == ZYDIS_REGISTER_NONE) {
    return -instruction.operands[1].mem.disp.value;
  }
  if (height == kVariable) return kVariable;
  if (name == ZYDIS_MNEMONIC_PUSH) return height + 8;
  if (name == ZYDIS_MNEMONIC_POP) return height - 8;
  if (const auto amount = instruction.Immediate(1)) {
    if (name == ZYDIS_MNEMONIC_SUB) return height + *amount;
    if (name == ZYDIS_MNEMONIC_ADD) return height - *amount;
  }
  return kVariable;
}

// Follows every branch of one function, and notes the heights that each instruction is reached
// with.
class HeightSurvey {
 public:
  explicit HeightSurvey(std::span<const std::byte> code) : code_(code) {
    Reach(0, kNoFrame);
    Follow();
    // A jump table's targets are among the blocks that nothing else leads to.
    for (std::size_t i = 0; i < block_starts_.size() && !table_jumps_.empty(); ++i) {
      const std::size_t start = block_starts_[i];
      if (heights_.contains(start)) continue;
      for (const Height height : table_jumps_) Reach(start, height);
      Follow();
    }
  }

  std::optional<std::uint64_t> At(std::size_t offset) {
    std::set<Height>& heights = heights_[offset];
    // The caller knows that there is a frame here, so those paths ran on past a noreturn call.
    heights.erase(kNoFrame);
    if (heights.size() != 1 || *heights.begin() == kVariable || *heights.begin() < 0) return {};
    return static_cast<std::uint64_t>(*heights.begin());
  }

 private:
  void Reach(std::size_t offset, Height height) {
    constexpr std::size_t kMaxHeights = 4;  // Ends loops that move the stack pointer.
    if (offset >= code_.size()) return;
    std::set<Height>& known = heights_[offset];
    if (known.size() >= kMaxHeights && !known.contains(height)) height = kVariable;
    if (known.insert(height).second) work_.emplace_back(offset, height);
  }

  void Follow() {
    while (!work_.empty()) {
      const auto [offset, height] = work_.back();
      work_.pop_back();
      if (const auto instruction = Decode(code_.subspan(offset))) {
        Step(*instruction, offset + instruction->head.length, HeightAfter(*instruction, height));
      }
    }
  }

  void Step(const Instruction& instruction, std::size_t next, Height height) {
    const ZydisInstructionCategory category = instruction.head.meta.category;
    if (category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR) {
      if (const auto distance = instruction.Immediate(0)) {
        Reach(next + static_cast<std::size_t>(*distance), height);
      } else if (height != kNoFrame) {
        table_jumps_.insert(height);
      }
    }
    if (category == ZYDIS_CATEGORY_UNCOND_BR || category == ZYDIS_CATEGORY_RET) {
      block_starts_.push_back(next);
    } else {
      Reach(next, height);
    }
  }

  std::span<const std::byte> code_;
  std::map<std::size_t, std::set<Height>> heights_;
  std::vector<std::pair<std::size_t, Height>> work_;
  std::vector<std::size_t> block_starts_;
  std::set<Height> table_jumps_;
};

}  // namespace

Registers Registers::FromSpAndPc(std::uint64_t sp, std::uint64_t pc) {
  Registers registers;
  registers.values[kStackPointer] = sp;
  registers.values[kProgramCounter] = pc;
  return registers;
}

Registers Registers::FromPtrace(const user_regs_struct& registers) {
  const user_regs_struct& r = registers;
  return {{r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12,
           r.r13, r.r14, r.r15, r.rip}};
}

bool RepairInterruptedCall(user_regs_struct& registers) {
  // Calls that have done nothing when they fail with EINTR. close(2), for one, is not like that.
  static constexpr std::array kReissuable = {
      SYS_epoll_wait, SYS_epoll_pwait,  SYS_epoll_pwait2,   SYS_rt_sigtimedwait, SYS_semop,
      SYS_semtimedop, SYS_io_getevents, SYS_io_uring_enter, SYS_accept,          SYS_accept4,
      SYS_connect,    SYS_recvfrom,     SYS_recvmsg,        SYS_recvmmsg,        SYS_sendto,
      SYS_sendmsg,    SYS_sendmmsg,     SYS_read,           SYS_readv,           SYS_write,
      SYS_writev,     SYS_sendfile,     SYS_splice};
  constexpr std::int64_t kRestartUnlessHandled = -514;  // ERESTARTNOHAND, private to the kernel.
  const auto call = static_cast<std::int64_t>(registers.orig_rax);
  if (static_cast<std::int64_t>(registers.rax) != -EINTR ||
      std::ranges::find(kReissuable, call) == kReissuable.end()) {
    return false;
  }
  registers.rax = static_cast<std::uint64_t>(kRestartUnlessHandled);
  return true;
}

std::span<const std::byte> SignalReturnCode() {
  // mov $SYS_rt_sigreturn, %rax; syscall
  static constexpr std::array<std::uint8_t, 9> kCode = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 5};
  return std::as_bytes(std::span{kCode});
}

bool EndsWithCall(std::span<const std::byte> code) {
  for (std::size_t length = 2; length <= code.size(); ++length) {
    const auto instruction = Decode(code.last(length));
    if (instruction && instruction->head.length == length &&
        instruction->head.mnemonic == ZYDIS_MNEMONIC_CALL) {
      return true;
    }
  }
  return false;
}

std::optional<std::uint64_t> FramePointerHeight(std::span<const std::byte> function,
                                                std::size_t offset) {
  return HeightSurvey(function).At(offset);
}

}  // namespace stackpoll
