#include "gpu/correlate/gpu_time_aggregator.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace stackpoll {

void GpuTimeAggregator::SwitchRange(bool begins, std::int64_t time_ns) {
  const bool inside = !ranges_.empty() && ranges_.back().end_ns == INT64_MAX;
  if (begins == inside) return;
  if (inside) {
    ranges_.back().end_ns = std::max(time_ns, ranges_.back().begin_ns);
  } else {
    ranges_.push_back({std::max(time_ns, ranges_.empty() ? 0 : ranges_.back().end_ns), INT64_MAX});
  }
}

std::int64_t GpuTimeAggregator::CountedIn(Interval interval) const {
  std::int64_t ns = 0;
  for (auto range = std::ranges::upper_bound(ranges_, interval.begin_ns, {}, &Interval::end_ns);
       range != ranges_.end() && range->begin_ns < interval.end_ns; ++range) {
    ns += std::min(interval.end_ns, range->end_ns) - std::max(interval.begin_ns, range->begin_ns);
  }
  return ns;
}

void GpuTimeAggregator::AddLaunch(std::uint32_t call, std::int64_t time_ns, LaunchRow launch) {
  // A few minutes' worth. Work whose launch has been evicted counts as not picked.
  constexpr std::size_t kMostKept = 50'000;
  launch.id = launch_of_call_[call] = builder_.NewId<LaunchRow>();
  builder_.out().launches.push_back(launch);
  picked_.emplace(time_ns, Picked{call, launch.id, launch.tid});
  if (picked_.size() > kMostKept)
    launch_of_call_.erase(picked_.extract(picked_.begin()).mapped().call);
}

void GpuTimeAggregator::MarkLaunches(std::int64_t tid, Interval interval, Id range) {
  for (auto launch = picked_.lower_bound(interval.begin_ns);
       launch != picked_.end() && launch->first < interval.end_ns; ++launch) {
    if (launch->second.tid == tid)
      builder_.out().range_launches.push_back({launch->second.id, range});
  }
}

void GpuTimeAggregator::AddWork(const protocol::Span& span, Interval interval, Id gpu,
                                Id operation) {
  const auto launch = launch_of_call_.find(span.call);
  const auto length = static_cast<std::uint64_t>(span.end_ns - span.begin_ns);
  WorkRow row{.begin_ns = interval.begin_ns / WorkRow::kSlotNs * WorkRow::kSlotNs,
              .gpu = gpu,
              .operation = operation,
              .size = static_cast<std::int64_t>(std::bit_width(length) + 1) / 2,
              .in_graph = span.in_graph,
              .launch = launch != launch_of_call_.end() ? launch->second : kNoId};
  for (; row.begin_ns < interval.end_ns; row.begin_ns += WorkRow::kSlotNs) {
    const std::int64_t ns = CountedIn({std::max(interval.begin_ns, row.begin_ns),
                                       std::min(interval.end_ns, row.begin_ns + WorkRow::kSlotNs)});
    if (ns > 0) work_[row] += ns;
  }
}

void GpuTimeAggregator::AddBatchTime(Id batch, Id operation, Interval interval, std::uint32_t width,
                                     double unplaced) {
  BatchTime& time = batch_times_[{batch, operation}][std::max(width, 1U)];
  const std::int64_t inside_ns = CountedIn(interval);
  time.unplaced = unplaced;
  time.inside_ns += inside_ns;
  time.outside_ns += interval.end_ns - interval.begin_ns - inside_ns;
}

void GpuTimeAggregator::Flush() {
  for (const auto& [row, ns] : std::exchange(work_, {}))
    builder_.out().work.emplace_back(row).ns = ns;
  for (const auto& [key, by_width] : std::exchange(batch_times_, {})) {
    std::int64_t traced_ns = 0;
    double samples = 0;
    for (const auto& [width, time] : by_width) {
      traced_ns += time.inside_ns;
      samples += width * static_cast<double>(time.inside_ns + time.outside_ns);
    }
    // The time of launches that have a smaller part of the samples than of the time.
    double blurred_ns = 0;
    for (const auto& [width, time] : by_width) {
      const double has = std::min(width * static_cast<double>(traced_ns) / samples, 1.0);
      blurred_ns += static_cast<double>(time.inside_ns) * (1 - has * (1 - time.unplaced));
    }
    builder_.out().batch_times.push_back(
        {key.first, key.second, traced_ns, std::llround(blurred_ns)});
  }
}

}  // namespace stackpoll
