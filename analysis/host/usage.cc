#include "analysis/host/usage.h"

#include <span>

#include "runtimes/python.h"

namespace stackpoll {
namespace {

constexpr std::int64_t kSmallPageBytes = 4096;
constexpr double kFewestFaultingSamples = 5;

using UsageRows = std::vector<const UsageRow*>;

// The instants after `from`, up to `until`, in which a process grew past all that it had held, and
// kept most of the pages that it touched. Other faults may be on memory that is freed again.
struct Growth {
  Id from = 0;
  Id until = 0;
};

double SecondsBetween(const Profile& profile, const UsageRow& first, const UsageRow& last) {
  return static_cast<double>(profile.instants[Index(last.instant)].time_ns -
                             profile.instants[Index(first.instant)].time_ns) /
         1e9;
}

// The agent and CUPTI take hundreds of megabytes. Where they came in between two readings, only the
// longer side of that tells of the process.
void CutAtAgent(const Dataset& profile, UsageRows& rows) {
  const auto is_before = [&](const UsageRow* row) {
    return std::ranges::any_of(profile.gpus, [&](const GpuRow& gpu) {
      const std::optional<GpuUse> use = profile.UseAt(gpu.id, row->instant);
      return use && use->process == row->process &&
             profile.instants[Index(row->instant)].time_ns < use->traced_from_ns;
    });
  };
  const auto cut = std::ranges::partition_point(rows, is_before);
  if (cut == rows.begin() || cut == rows.end()) return;
  // The first side is of the process as it was, so it need not be quite as long.
  if (2 * SecondsBetween(profile, *rows.front(), *cut[-1]) >
      SecondsBetween(profile, **cut, *rows.back())) {
    rows.erase(cut, rows.end());
  } else {
    rows.erase(rows.begin(), cut);
  }
}

ProcessUsage Summarize(const Profile& profile, const UsageRows& rows) {
  const UsageRow& first = *rows.front();
  const UsageRow& last = *rows.back();
  const std::int64_t most = std::ranges::max(rows, {}, &UsageRow::resident_bytes)->resident_bytes;
  const auto reaching = [&](std::int64_t tenths) -> const UsageRow& {
    return **std::ranges::find_if(rows, [&](const UsageRow* row) {
      return 10 * (row->resident_bytes - first.resident_bytes) >=
             tenths * (most - first.resident_bytes);
    });
  };
  return {.seconds = SecondsBetween(profile, first, last),
          .faults = static_cast<double>(std::max<std::int64_t>(last.faults - first.faults, 0)),
          .major_faults = static_cast<double>(
              std::max<std::int64_t>(last.major_faults - first.major_faults, 0)),
          .start_bytes = first.resident_bytes,
          .peak_bytes = std::max(most, last.peak_bytes > first.peak_bytes ? last.peak_bytes : 0),
          .end_bytes = last.resident_bytes,
          .growing_s = SecondsBetween(profile, reaching(1), reaching(9))};
}

// Empty unless they make up most of the growth.
std::vector<Growth> FindGrowth(const UsageRows& rows) {
  std::vector<Growth> rises;
  std::int64_t most = rows.front()->resident_bytes;
  std::int64_t explained = 0;
  for (std::size_t i = 1; i < rows.size(); ++i) {
    const std::int64_t rise = rows[i]->resident_bytes - most;
    if (rise <= 0) continue;
    most += rise;
    if (3 * (rise / kSmallPageBytes) < 2 * (rows[i]->faults - rows[i - 1]->faults)) continue;
    rises.push_back({rows[i - 1]->instant, rows[i]->instant});
    explained += rise;
  }
  if (2 * explained <= most - rows.front()->resident_bytes) rises.clear();
  return rises;
}

Id InstantsIn(std::span<const Growth> rises, const SampleRow& run) {
  const Id last = run.first_instant + run.count - 1;
  Id count = 0;
  for (auto rise = std::ranges::lower_bound(rises, run.first_instant, {}, &Growth::until);
       rise != rises.end() && rise->from < last; ++rise)
    count += std::min(rise->until, last) - std::max(rise->from, run.first_instant - 1);
  return count;
}

Place PlaceOfFault(const GroupedProfile& grouped, const SampleRow& run) {
  if (std::ranges::any_of(FramesOf(grouped.profile(), run.stack), [](const FrameRow* frame) {
        return IsImport(frame->file, frame->function);
      }))
    return {.function = std::string{kImport}};
  return grouped.PlaceOf(grouped.GroupOf({.thread = run.thread}), run.stack);
}

std::vector<LineShare> SharesOfGrowth(const std::map<Place, double>& samples,
                                      const Estimator& estimator) {
  double all = 0;
  for (const auto& [place, count] : samples) all += count;
  std::vector<LineShare> lines;
  if (all < kFewestFaultingSamples) return lines;
  for (const auto& [place, count] : samples)
    lines.push_back({place, estimator.Binomial(count / all, all)});
  SortByShare(lines, &LineShare::total);
  return lines;
}

}  // namespace

std::map<Id, ProcessUsage> MeasureUsage(const GroupedProfile& grouped) {
  const Dataset& profile = grouped.profile();
  std::map<Id, UsageRows> rows;
  for (const UsageRow& row : profile.usage) rows[row.process].push_back(&row);
  std::map<Id, ProcessUsage> usage;
  std::map<Id, std::vector<Growth>> rises;
  for (auto& [process, readings] : rows) {
    CutAtAgent(profile, readings);
    const ProcessUsage& added = usage[process] = Summarize(profile, readings);
    if (added.grows() && !grouped.is_partial()) rises[process] = FindGrowth(readings);
  }
  std::map<Id, std::map<Place, double>> samples;
  for (const SampleRow& run : profile.samples) {
    const ThreadRow& thread = profile.threads[Index(run.thread)];
    if (!run.faulting || run.uncertain || thread.profiler || !rises.contains(thread.process))
      continue;
    if (const Id count = InstantsIn(rises.at(thread.process), run); count > 0)
      samples[thread.process][PlaceOfFault(grouped, run)] += static_cast<double>(count);
  }
  for (const auto& [process, places] : samples)
    usage.at(process).growth = SharesOfGrowth(places, grouped.estimator());
  return usage;
}

}  // namespace stackpoll
