#include "sampler/ptrace/call_excess.h"

#include <algorithm>
#include <cmath>

namespace stackpoll {

CallExcess::Count CallExcess::ReadTicks(const ThreadWatch& watch) {
  const ProcStat now = watch.target().process.ReadStat(watch.identity().tid);
  if (!first_) first_ = now;
  const auto in_kernel = static_cast<double>(now.system_ticks - first_->system_ticks);
  return {in_kernel + static_cast<double>(now.user_ticks - first_->user_ticks), in_kernel};
}

bool CallExcess::IsExcess(const Captured& stop, const ThreadWatch& watch) {
  // Off its core, a thread stops where it was.
  if (!stop.was_on_core) return false;
  if (!first_) ReadTicks(watch);
  ++stops_.all;
  stops_.in_calls += stop.stack->in_system_call ? 1 : 0;
  if (!stop.at_quick_call) return false;

  const Count ticks = ReadTicks(watch);
  if (ticks.all < 1) return false;
  const double excess = stops_.in_calls / stops_.all - ticks.in_calls / ticks.all;
  const double pooled = (stops_.in_calls + ticks.in_calls + 1) / (stops_.all + ticks.all + 2);
  const double chance = 2 * std::sqrt(pooled * (1 - pooled) * (1 / stops_.all + 1 / ticks.all));
  if (excess < chance || marked_ >= excess * stops_.all) return false;
  ++marked_;
  return true;
}

double CallExcess::ShareInKernel(const ThreadWatch& watch) {
  // Ticks miss the part of each switch in which interrupts are off.
  constexpr double kUntickedS = 3e-6;
  const Count ticks = ReadTicks(watch);
  const ThreadWatch::Rates& rates = watch.rates();
  if (rates.on_core == 0) return 1;
  return ticks.in_calls / std::max(ticks.all, 1.0) + rates.sleeps * kUntickedS / rates.on_core;
}

RawStack CallExcess::Balance(RawStack stack, bool waking,
                             const std::function<double()>& share_in_kernel) {
  ++given_.all;
  if (!stack.copy->in_system_call) {
    outside_.NoteUsed(stack);
    return stack;
  }
  if (waking && stack.doubt == Doubt::kGuessed && outside_.has_any() &&
      given_.in_calls > share_in_kernel() * given_.all)
    return outside_.Guess();
  ++given_.in_calls;
  return stack;
}

}  // namespace stackpoll
