#include "sampler/thread/time_account.h"

#include <algorithm>
#include <utility>

namespace stackpoll {

void TimeAccount::Update(const SchedulerCounts& counts, bool draws) {
  const std::optional<SchedulerCounts> before = std::exchange(last_, counts);
  if (!before) return;
  const Duration queued = counts.queued - before->queued;
  if (counts.runs > before->runs)
    mean_wait_ = queued / static_cast<std::int64_t>(counts.runs - before->runs);
  // What no instant has been able to take must not be charged to a later phase of the program. One
  // wait for a core is reported whole at its end, and can last for a period of a CPU quota.
  const double most = std::max(0.25 / gap_s_, 8.0);
  if (draws) {
    awake_ = std::clamp(awake_, -most, most);
    awake_ += Seconds(counts.cpu_time - before->cpu_time + queued) / gap_s_;
  }
  queued_ = std::clamp(queued_, -most, most) + Seconds(queued) / gap_s_;
  stopped_at_work_ = std::min(stopped_at_work_, most);
}

bool TimeAccount::TakeRunnable(double least) {
  if (queued_ < least) return false;
  CountRunnable();
  return true;
}

bool TimeAccount::TakeStoppedAtWork() {
  if (stopped_at_work_ < 1) return false;
  --stopped_at_work_;
  return true;
}

}  // namespace stackpoll
