#include "analysis/window.h"

#include <algorithm>
#include <cmath>

#include "profile/schema.h"

namespace stackpoll {
namespace {

template <typename Row>
void KeepInstants(std::vector<Row>& rows, Id Row::*instant, Id first, Id end) {
  std::erase_if(rows, [&](const Row& row) { return row.*instant < first || row.*instant >= end; });
  for (Row& row : rows) row.*instant -= first;
}

// PC samples have no times of their own, so every batch that reaches into the window counts.
void KeepBatches(Profile& profile, std::int64_t from_ns, std::int64_t to_ns) {
  const auto outside = [&](Id id) {
    const BatchRow& batch = profile.batches[Index(id)];
    return batch.end_ns < from_ns || batch.begin_ns >= to_ns;
  };
  std::erase_if(profile.pc_samples, [&](const PcSampleRow& row) { return outside(row.batch); });
  // The batch before a kept one still tells whose device functions that may hold.
  std::erase_if(profile.batch_times, [&](const BatchTimeRow& row) {
    return outside(row.batch) &&
           (Index(row.batch) + 1 == profile.batches.size() || outside(row.batch + 1));
  });
  for (BatchRow& batch : profile.batches) {
    if (outside(batch.id)) batch.total = batch.dropped = batch.non_user = 0;
  }
}

// Of a slot that an end of the window cuts, it is not known which calls' work lies inside.
void KeepWork(std::vector<WorkRow>& work, std::int64_t from_ns, std::int64_t to_ns) {
  for (WorkRow& row : work) {
    const std::int64_t inside_ns =
        std::min(row.begin_ns + WorkRow::kSlotNs, to_ns) - std::max(row.begin_ns, from_ns);
    if (inside_ns == WorkRow::kSlotNs) continue;
    row.launch = kNoId;
    row.ns =
        std::llround(static_cast<double>(row.ns) *
                     static_cast<double>(std::max<std::int64_t>(inside_ns, 0)) / WorkRow::kSlotNs);
  }
  std::erase_if(work, [](const WorkRow& row) { return row.ns == 0; });
}

}  // namespace

double MissedInWindow(double part, double taken, double all_taken, double all_missed) {
  const double due = part * (all_taken + all_missed);
  const double shortfall = due - 3 * std::sqrt(due) - taken;
  return std::min(std::max(part * all_missed, shortfall), all_missed);
}

std::int64_t MissedInPart(const Profile& whole, double part, Id taken) {
  return std::llround(MissedInWindow(part, static_cast<double>(taken),
                                     static_cast<double>(whole.instants.size()),
                                     static_cast<double>(whole.run.missed)));
}

void KeepWindow(Profile& profile, const Selection& selection) {
  const std::int64_t from_ns = selection.from.value_or(Duration::zero()).count();
  const std::int64_t to_ns = selection.to.value_or(Duration::max()).count();
  const auto count_before = [&](std::int64_t ns) -> Id {
    return std::ranges::count_if(profile.instants,
                                 [&](const InstantRow& row) { return row.time_ns < ns; });
  };
  const Id first = count_before(from_ns);
  const Id end = count_before(to_ns);

  RunRow& run = profile.run;
  const std::int64_t elapsed_ns = std::max<std::int64_t>(run.duration_ns + run.paused_ns, 1);
  const double part =
      static_cast<double>(std::min(to_ns, elapsed_ns) - std::min(from_ns, elapsed_ns)) /
      static_cast<double>(elapsed_ns);
  run.missed = MissedInPart(profile, part, end - first);
  run.duration_ns = std::llround(part * static_cast<double>(run.duration_ns));
  run.paused_ns = std::llround(part * static_cast<double>(run.paused_ns));
  run.whole = false;

  for (SampleRow& sample : profile.samples) {
    const Id sample_end = std::min(sample.first_instant + sample.count, end);
    sample.first_instant = std::max(sample.first_instant, first);
    sample.count = sample_end - sample.first_instant;
  }
  std::erase_if(profile.samples, [](const SampleRow& sample) { return sample.count <= 0; });
  KeepInstants(profile.samples, &SampleRow::first_instant, first, end);
  KeepInstants(profile.instants, &InstantRow::id, first, end);
  ForEachTable(profile, [&]<typename Row>(std::vector<Row>& rows) {
    if constexpr (requires { &Row::instant; }) KeepInstants(rows, &Row::instant, first, end);
  });
  KeepBatches(profile, from_ns, to_ns);
  KeepWork(profile.work, from_ns, to_ns < elapsed_ns ? to_ns : INT64_MAX);
}

}  // namespace stackpoll
