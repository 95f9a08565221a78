#include "gpu/device/load_check.h"

#include <algorithm>

namespace stackpoll {
namespace {

// The load counts each launch's own overhead, which records leave out: 3 µs or so on an H100.
constexpr std::int64_t kLaunchOverheadNs = 10'000;
// The load is in whole percent, and its periods' edges are a few milliseconds off.
constexpr std::int64_t kSlackPercent = 3;
constexpr std::int64_t kMostExcessNs = 20'000'000;
// Periods come within a second or two, if at all.
constexpr std::int64_t kLongestWaitNs = 5'000'000'000;
constexpr std::size_t kMostKept = 1'000'000;

}  // namespace

bool HasGoneIdle(std::span<const protocol::Load> periods, std::int64_t held_ns) {
  if (periods.empty()) return false;
  // A kernel that had been running since the hold would have shown in this period.
  const protocol::Load& last = periods.back();
  if (last.percent == 0 && last.end_ns > held_ns + (last.end_ns - last.begin_ns) / 20) return true;
  // Another process is using the GPU, but no kernel of this one runs all the time.
  return periods.size() >= 2 && std::ranges::all_of(periods.last(2), [&](const auto& period) {
           return period.begin_ns >= held_ns && period.percent < 100 - kSlackPercent;
         });
}

void LoadCheck::AddRecord(std::int64_t begin_ns, std::int64_t end_ns) {
  if (refuted_ || covered_.size() > kMostKept) return;
  end_ns += kLaunchOverheadNs;
  auto next = covered_.upper_bound(begin_ns);
  if (next != covered_.begin() && std::prev(next)->second >= begin_ns) --next;
  for (; next != covered_.end() && next->first <= end_ns; next = covered_.erase(next)) {
    begin_ns = std::min(begin_ns, next->first);
    end_ns = std::max(end_ns, next->second);
  }
  covered_.emplace_hint(next, begin_ns, end_ns);
}

void LoadCheck::AddPeriod(const protocol::Load& period) {
  if (refuted_ || period.begin_ns < from_ns_ || periods_.size() > kMostKept) return;
  periods_.push_back(period);
}

std::int64_t LoadCheck::CoveredIn(std::int64_t begin_ns, std::int64_t end_ns) const {
  std::int64_t ns = 0;
  auto interval = covered_.upper_bound(begin_ns);
  if (interval != covered_.begin()) --interval;
  for (; interval != covered_.end() && interval->first < end_ns; ++interval) {
    ns += std::max<std::int64_t>(
        std::min(interval->second, end_ns) - std::max(interval->first, begin_ns), 0);
  }
  return ns;
}

// The excess adds up over periods, so that a little in each is found as well as much in one.
void LoadCheck::Settle(std::int64_t time_ns) {
  for (; !refuted_ && !periods_.empty() && periods_.front().end_ns <= time_ns;
       periods_.pop_front()) {
    const protocol::Load& period = periods_.front();
    const std::int64_t load = std::min<std::int64_t>(period.percent, 100) - kSlackPercent;
    excess_ns_ +=
        (period.end_ns - period.begin_ns) / 100 * load - CoveredIn(period.begin_ns, period.end_ns);
    judged_any_ = true;
    refuted_ = excess_ns_ > kMostExcessNs;
    if (excess_ns_ > 0) continue;
    excess_ns_ = 0;
    excess_since_ns_ = period.end_ns;
  }
  while (!covered_.empty() && covered_.begin()->second + kLongestWaitNs < time_ns) {
    covered_.erase(covered_.begin());
  }
}

std::int64_t LoadCheck::idle_known_until_ns() const {
  return judged_any_ && !refuted_ ? INT64_MAX : excess_since_ns_;
}

}  // namespace stackpoll
