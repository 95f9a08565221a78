#include "sampler/ptrace/call_excess.h"

#include <algorithm>
#include <cmath>

namespace stackpoll {

bool CallExcess::IsExcess(const Captured& stop, const ThreadWatch& watch) {
  // Off its core, a thread stops where it was.
  if (!stop.was_on_core) return false;
  const auto read = [&] { return watch.target().process.ReadStat(watch.identity().tid); };
  if (!first_) first_ = read();
  ++stops_;
  in_calls_ += stop.stack->in_system_call ? 1 : 0;
  if (!stop.at_quick_call) return false;

  const ProcStat now = read();
  const auto in_kernel = static_cast<double>(now.system_ticks - first_->system_ticks);
  const double ticks = in_kernel + static_cast<double>(now.user_ticks - first_->user_ticks);
  if (ticks < 1) return false;
  const double share = in_calls_ / stops_;
  const double excess = share - in_kernel / ticks;
  const double pooled = (in_calls_ + in_kernel + 1) / (stops_ + ticks + 2);
  const double chance = 2 * std::sqrt(pooled * (1 - pooled) * (1 / stops_ + 1 / ticks));
  if (excess < chance || marked_ >= excess * stops_) return false;
  ++marked_;
  return true;
}

}  // namespace stackpoll
