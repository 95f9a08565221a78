#include "unwind/stack_walker.h"

#include <algorithm>
#include <unordered_map>

#include "unwind/cfi_unwinder.h"
#include "unwind/frame_rule.h"

namespace stackpoll {
namespace {

constexpr std::size_t kEnoughCode = 24;

// About 12 MB. Beyond it, the cache is cleared.
constexpr std::size_t kMostSites = 150'000;

constexpr std::size_t kUsualFrames = 48;

}  // namespace

std::optional<CallInstruction> CallBefore(std::uint64_t address, const MemoryMap& map) {
  const Mapping* code = map.FindCode(RuntimeAddress{address - 1});
  if (code == nullptr) return std::nullopt;
  for (std::size_t size = kLongestCall; size > 0; --size) {
    const std::span<const std::byte> bytes = code->BytesAt(address - size, size);
    if (bytes.size() == size) return CallEndingAt(bytes, address);
  }
  return std::nullopt;
}

struct StackWalker::State {
  enum class Arrival : std::uint8_t { kInterrupted, kSystemCall, kReturn };

  // What is known of one pc, reached in one way.
  struct Site {
    enum class Kind : std::uint8_t { kPlain, kSignalReturn, kContextExit, kAfterNoCall } kind{};
    bool rule_sought = false;
    std::optional<FrameRule> rule;
  };

  explicit State(const DebugSearch& search) : cfi(search) {}

  CfiUnwinder cfi;
  // The caches here and in `cfi` are by runtime address, and hold for this version only.
  std::uint64_t code_version = 0;
  std::unordered_map<std::uint64_t, Site> sites;
  std::unordered_map<std::uint64_t, std::optional<std::uint64_t>> frame_pointer_heights;
};

// One walk up one stack.
class StackWalker::Walker final : CfiUnwinder::Machine {
  using Arrival = State::Arrival;
  using Site = State::Site;

 public:
  Walker(State& state, const MemoryMap& map, const StackCopy& copy,
         std::optional<std::uint64_t> frame_pointer)
      : state_(state), map_(map), copy_(copy), registers_(copy.registers) {
    if (frame_pointer) registers_.values[Registers::kFramePointer] = frame_pointer;
    result_.stack.frames.reserve(kUsualFrames);
    result_.sps.reserve(kUsualFrames);
    if (state.code_version == map.code_version && state.sites.size() < kMostSites) return;
    state.code_version = map.code_version;
    state.sites.clear();
    state.frame_pointer_heights.clear();
    state.cfi.ForgetAddresses();
  }

  // Nothing if some frame has no FrameRule.
  std::optional<Result> RunByRules() && {
    FrameRule::Frame frame{registers_.pc(), registers_.sp(),
                           registers_.values[Registers::kFramePointer]};
    for (Arrival arrival = FirstArrival(); EnterFrame(frame.pc, frame.sp, arrival);
         arrival = Arrival::kReturn) {
      if (!std::exchange(site_->rule_sought, true) && site_->kind == Site::Kind::kPlain) {
        site_->rule =
            FrameRule::At(arrival == Arrival::kReturn ? pc_ - 1 : pc_, *code_, map_, state_.cfi);
      }
      if (!site_->rule) return std::nullopt;
      result_.stack.complete = site_->rule->is_outermost();
      if (result_.stack.complete) break;
      if (!frame.fp && site_->rule->needs_frame_pointer()) frame.fp = RecoverFramePointer();
      if (!site_->rule->StepOut(frame, copy_)) return std::nullopt;
    }
    return std::move(result_);
  }

  Result RunByCfi() && {
    using Step = CfiUnwinder::Step;
    CfiUnwinder& cfi = state_.cfi;
    if (!cfi.Begin(*this, map_)) return {};
    std::optional<std::uint64_t> pc = registers_.pc();
    std::optional<std::uint64_t> sp = registers_.sp();
    for (Arrival arrival = FirstArrival(); pc && sp && EnterFrame(*pc, *sp, arrival);) {
      arrival = site_->kind == Site::Kind::kSignalReturn ? Arrival::kInterrupted : Arrival::kReturn;
      const Step step = cfi.StepOut(*code_);
      if (step == Step::kStepped) {
        pc = cfi.Register(Registers::kProgramCounter);
        sp = cfi.Register(Registers::kStackPointer);
      }
      result_.left_the_copy = cfi.missed_memory();
      if (step == Step::kStepped) continue;
      result_.stack.complete = step == Step::kOutermost;
      if (result_.stack.complete || !LeaveStub(*pc, *sp)) break;
    }
    return std::move(result_);
  }

 private:
  Arrival FirstArrival() const {
    return copy_.in_system_call ? Arrival::kSystemCall : Arrival::kInterrupted;
  }

  // Adds the frame if it can be one. Returns whether the walk goes on from it.
  bool EnterFrame(std::uint64_t pc, std::uint64_t sp, Arrival arrival) {
    CallStack& stack = result_.stack;
    stack.cut = stack.frames.size() == kMaxFrames;
    frame_address_ = RuntimeAddress{arrival == Arrival::kInterrupted ? pc : pc - 1};
    result_.met_unmapped_code = !FindCode();
    if (code_ == nullptr || stack.cut) return false;
    site_ = &SiteAt(pc, arrival);
    // The callee's FDE was wrong, as that of assembly can be.
    if (site_->kind == Site::Kind::kAfterNoCall) return false;
    if (site_->kind != Site::Kind::kPlain) frame_address_ = RuntimeAddress{pc};
    stack.in_signal_handler |= site_->kind == Site::Kind::kSignalReturn;
    stack.complete = site_->kind == Site::Kind::kContextExit;
    stack.frames.push_back({code_->module, ToElfAddress(frame_address_, code_->load_bias)});
    result_.sps.push_back(sp);
    pc_ = pc;
    sp_ = sp;
    result_.left_the_copy = false;
    result_.unplaced.reset();
    return !stack.complete;
  }

  bool FindCode() {
    if (code_ != nullptr && code_->start <= frame_address_ && frame_address_ < code_->end) {
      return true;
    }
    code_ = map_.FindCode(frame_address_);
    if (code_ == nullptr) return false;
    if (code_->module != nullptr && std::ranges::count(result_.modules, code_) == 0) {
      result_.modules.push_back(code_);
    }
    return true;
  }

  Site& SiteAt(std::uint64_t pc, Arrival arrival) {
    const auto [entry, is_new] =
        state_.sites.try_emplace(pc << 2U | static_cast<std::uint64_t>(arrival));
    if (!is_new) return entry->second;
    const std::span<const std::byte> code = code_->BytesAt(pc, kEnoughCode);
    if (IsSignalReturn(code)) {
      entry->second.kind = Site::Kind::kSignalReturn;
    } else if (arrival == Arrival::kReturn && IsContextExit(code)) {
      entry->second.kind = Site::Kind::kContextExit;
    } else if (arrival == Arrival::kReturn && code_->module != nullptr && !CallBefore(pc, map_)) {
      entry->second.kind = Site::Kind::kAfterNoCall;
    }
    return entry->second;
  }

  // Two kinds of code have no FDE, and are known to keep their return address on top: the PLT as
  // lld and mold write it, and clone's wrapper around its system call.
  bool LeaveStub(std::uint64_t& pc, std::uint64_t& sp) {
    if (result_.stack.frames.size() != 1 || code_->module == nullptr) return false;
    const std::span<const std::byte> code = code_->BytesAt(pc, kEnoughCode);
    const bool in_plt = code_->module->IsInPlt(ToElfAddress(frame_address_, code_->load_bias));
    const CloneSide side = SideOfClone(code_->BytesAt(pc - kCloneEndSize, kEnoughCode), registers_);
    result_.stack.complete = side == CloneSide::kChild;
    if (!(in_plt && IsStub(code)) && side != CloneSide::kParent) return false;
    pc = copy_.WordAt(RuntimeAddress{sp}).value_or(0);
    sp += sizeof pc;
    // A first frame is looked up at its pc as it is, so this one must point into the call.
    registers_.values[Registers::kProgramCounter] = pc - 1;
    registers_.values[Registers::kStackPointer] = sp;
    return state_.cfi.Begin(*this, map_);
  }

  std::optional<std::uint64_t> ReadStack(std::uint64_t address) override {
    if (const auto word = copy_.WordAt(RuntimeAddress{address})) return word;
    // The kernel copies nothing below sp. An FDE can point there only for a register that has just
    // been popped, and of those only the frame pointer is ever asked for.
    if (copy_.by_kernel && copy_.registers.sp() - address - 1 < kRedZoneBytes) {
      return copy_.registers.values[Registers::kFramePointer];
    }
    return std::nullopt;
  }

  std::optional<std::uint64_t> ReadRegister(std::size_t number) override {
    if (number >= registers_.values.size()) return std::nullopt;
    std::optional<std::uint64_t>& value = registers_.values[number];
    if (!value && number == Registers::kFramePointer) value = RecoverFramePointer();
    return value;
  }

  // The live frame pointer is needed when the current frame is addressed through it and no inner
  // frame has saved it. /proc does not give it, but it can be derived from the function's code.
  std::optional<std::uint64_t> RecoverFramePointer() {
    if (code_ == nullptr || code_->module == nullptr) return std::nullopt;
    const std::optional<FunctionCode> function =
        state_.cfi.FunctionAt(*code_->module, ToElfAddress(frame_address_, code_->load_bias));
    if (!function) return std::nullopt;
    const RuntimeAddress start = ToRuntimeAddress(function->start, code_->load_bias);
    const auto [height, is_new] = state_.frame_pointer_heights.try_emplace(pc_);
    if (is_new) height->second = FramePointerHeight(function->bytes, pc_ - Raw(start));
    if (height->second) return sp_ + *height->second;
    result_.unplaced = {sp_, start};
    return std::nullopt;
  }

  State& state_;
  const MemoryMap& map_;
  const StackCopy& copy_;
  Registers registers_;
  Result result_;
  // The frame that is being stepped out of.
  std::uint64_t pc_ = 0;
  std::uint64_t sp_ = 0;
  RuntimeAddress frame_address_{};
  const Mapping* code_ = nullptr;
  Site* site_ = nullptr;
};

StackWalker::StackWalker(const DebugSearch& search) : state_(std::make_unique<State>(search)) {}

StackWalker::~StackWalker() = default;

StackWalker::Result StackWalker::Walk(const StackCopy& copy, const MemoryMap& map,
                                      std::optional<std::uint64_t> frame_pointer) {
  std::optional<Result> result = Walker(*state_, map, copy, frame_pointer).RunByRules();
  return result ? std::move(*result) : WalkByCfi(copy, map, frame_pointer);
}

StackWalker::Result StackWalker::WalkByCfi(const StackCopy& copy, const MemoryMap& map,
                                           std::optional<std::uint64_t> frame_pointer) {
  return Walker(*state_, map, copy, frame_pointer).RunByCfi();
}

}  // namespace stackpoll
