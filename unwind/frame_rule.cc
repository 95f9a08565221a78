#include "unwind/frame_rule.h"

namespace stackpoll {

// libunwind does not expose the row that it computes from an FDE. So it is given a fake machine, in
// which every register and stack word encodes its own origin, and the rule is read off the result.
//
// dwarf_cfi_addrframe would give the row directly, but libdw 0.188 allocates a slot for each
// register number up to the one that an instruction names, 322 MB for nine bytes of a damaged file.
// It also takes the FDE of a discarded function, left at address 0 in .debug_frame, for that of
// live code.
class FrameRule::Probe final : CfiUnwinder::Machine {
 public:
  Probe(std::uint64_t pc, std::uint64_t skew) : pc_(pc), skew_(skew) {}

  std::optional<FrameRule> Run(const Mapping& code, const MemoryMap& map, CfiUnwinder& cfi) {
    if (!cfi.Begin(*this, map)) return std::nullopt;
    const CfiUnwinder::Step step = cfi.StepOut(code);
    if (step == CfiUnwinder::Step::kOutermost) return FrameRule{};
    if (step != CfiUnwinder::Step::kStepped) return std::nullopt;
    const auto pc = cfi.Register(Registers::kProgramCounter);
    const auto sp = cfi.Register(Registers::kStackPointer);
    const auto fp = cfi.Register(Registers::kFramePointer);
    if (!pc || !sp || !fp) return std::nullopt;
    const auto above_sp = Distance(*sp, ValueOf(Registers::kStackPointer));
    const auto height = above_sp ? above_sp : Distance(*sp, ValueOf(Registers::kFramePointer));
    const auto pc_depth = Distance(*sp, ~*pc);
    const auto fp_depth = *fp == ValueOf(Registers::kFramePointer) ? 0 : Distance(*sp, ~*fp);
    if (!height || !pc_depth || !fp_depth) return std::nullopt;
    FrameRule rule;
    rule.base_ = above_sp ? Base::kStackPointer : Base::kFramePointer;
    rule.height_ = *height;
    rule.pc_depth_ = *pc_depth;
    rule.fp_depth_ = *fp_depth;
    return rule;
  }

 private:
  // No process has memory there, and a word that is read from it is no such address again.
  static constexpr std::uint64_t kRegion = std::uint64_t{1} << 62U;
  static constexpr std::uint64_t kBetweenRegisters = std::uint64_t{1} << 40U;

  static std::optional<std::uint32_t> Distance(std::uint64_t high, std::uint64_t low) {
    if (high <= low || high - low > UINT32_MAX) return std::nullopt;
    return static_cast<std::uint32_t>(high - low);
  }

  std::uint64_t ValueOf(std::size_t number) const {
    return kRegion + (number + 1) * kBetweenRegisters + (2 * number + 1) * skew_;
  }

  std::optional<std::uint64_t> ReadStack(std::uint64_t address) override {
    return address / kRegion == 1 ? std::optional{~address} : std::nullopt;
  }

  std::optional<std::uint64_t> ReadRegister(std::size_t number) override {
    return number == Registers::kProgramCounter ? pc_ : ValueOf(number);
  }

  std::uint64_t pc_;
  std::uint64_t skew_;
};

std::optional<FrameRule> FrameRule::At(std::uint64_t pc, const Mapping& code, const MemoryMap& map,
                                       CfiUnwinder& cfi) {
  // An expression that rounds a register would pass for an offset on one machine alone.
  constexpr std::uint64_t kOddSkew = 0x1238;
  const std::optional<FrameRule> rule = Probe(pc, 0).Run(code, map, cfi);
  return rule && rule == Probe(pc, kOddSkew).Run(code, map, cfi) ? rule : std::nullopt;
}

bool FrameRule::StepOut(Frame& frame, const StackCopy& copy) const {
  if (needs_frame_pointer() && !frame.fp) return false;
  const std::uint64_t sp = (needs_frame_pointer() ? *frame.fp : frame.sp) + height_;
  const auto pc = copy.WordAt(RuntimeAddress{sp - pc_depth_});
  const auto fp = fp_depth_ != 0 ? copy.WordAt(RuntimeAddress{sp - fp_depth_}) : frame.fp;
  if (sp <= frame.sp || pc.value_or(0) == 0 || (fp_depth_ != 0 && !fp)) return false;
  frame = {*pc, sp, fp};
  return true;
}

}  // namespace stackpoll
