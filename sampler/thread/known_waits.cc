#include "sampler/thread/known_waits.h"

#include <algorithm>

namespace stackpoll {
namespace {

constexpr std::size_t kMostKnownWaits = 16;

bool AreInSameCall(const StackCopy& a, const StackCopy& b) {
  return a.registers.pc() == b.registers.pc() && a.registers.sp() == b.registers.sp();
}

// Callers with frames of one size have the same registers, as do all of a Python thread's sleeps.
bool AreSameWait(const StackCopy& a, const StackCopy& b, const MemoryMap& map) {
  if (!AreInSameCall(a, b) || !a.python != !b.python) return false;
  return a.python ? a.python->frames == b.python->frames
                  : a.top.HasSameCallers(b.top, RuntimeAddress{a.registers.sp()}, map);
}

}  // namespace

void KnownWaits::Add(std::shared_ptr<const StackCopy> stack, const MemoryMap& map) {
  std::erase_if(stacks_, [&](const auto& known) { return AreSameWait(*known, *stack, map); });
  stacks_.push_front(std::move(stack));
  if (stacks_.size() > kMostKnownWaits) stacks_.pop_back();
}

bool KnownWaits::HasAt(std::uint64_t pc) const {
  return std::ranges::any_of(stacks_,
                             [pc](const auto& known) { return known->registers.pc() == pc; });
}

std::shared_ptr<const StackCopy> KnownWaits::StandInFor(const StackCopy& spoilt,
                                                        const MemoryMap& map) {
  const auto same = std::ranges::find_if(
      stacks_, [&](const auto& known) { return AreSameWait(*known, spoilt, map); });
  if (same != stacks_.end()) return last_recognised_ = *same;
  // A short sleep ends during a copy as often as a long one, but is seldom the latest to be found.
  if (last_recognised_ && AreInSameCall(*last_recognised_, spoilt)) return last_recognised_;
  const auto latest = std::ranges::find_if(
      stacks_, [&](const auto& known) { return AreInSameCall(*known, spoilt); });
  return latest != stacks_.end() ? *latest : nullptr;
}

}  // namespace stackpoll
