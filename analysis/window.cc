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

// A run's launches are taken to be spread evenly.
void KeepRuns(std::vector<KernelRunRow>& runs, std::int64_t from_ns, std::int64_t to_ns) {
  for (KernelRunRow& run : runs) {
    const std::int64_t end_ns = std::max(run.end_ns, run.begin_ns + 1);
    const double inside =
        static_cast<double>(std::min(end_ns, to_ns) - std::max(run.begin_ns, from_ns)) /
        static_cast<double>(end_ns - run.begin_ns);
    const auto launches = static_cast<double>(run.launches);
    const double part =
        std::max(launches > 0 ? std::round(inside * launches) / launches : inside, 0.0);
    for (std::int64_t* amount : {&run.launches, &run.ns, &run.metered_ns, &run.alone_ns})
      *amount = std::llround(part * static_cast<double>(*amount));
  }
  std::erase_if(runs, [](const KernelRunRow& run) { return run.launches + run.alone_ns == 0; });
}

}  // namespace

double MissedBetween(std::span<const InstantRow> instants, std::int64_t offset_ns,
                     std::int64_t from_ns, std::int64_t to_ns) {
  const auto time_of = [&](const InstantRow& row) { return row.time_ns - offset_ns; };
  double missed = 0;
  for (auto row = std::ranges::lower_bound(instants, from_ns, {}, time_of); row != instants.end();
       ++row) {
    const std::int64_t end_ns = time_of(*row) + 1;
    const std::int64_t begin_ns = row == instants.begin() ? 0 : time_of(row[-1]);
    if (begin_ns >= to_ns) break;
    const std::int64_t inside_ns = std::min(end_ns, to_ns) - std::max(begin_ns, from_ns);
    if (inside_ns <= 0) continue;
    missed += static_cast<double>(row->missed) * static_cast<double>(inside_ns) /
              static_cast<double>(end_ns - begin_ns);
  }
  return missed;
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
  // The rest came after the last instant.
  double missed =
      end == std::ssize(profile.instants)
          ? static_cast<double>(run.missed) - MissedBetween(profile.instants, 0, 0, INT64_MAX)
          : 0;
  missed += MissedBetween(profile.instants, 0, from_ns, to_ns);
  run.missed = std::llround(std::clamp(missed, 0.0, static_cast<double>(run.missed)));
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
  for (StandstillRow& row : profile.standstills) {
    const bool inside = row.first_instant != kNoId && row.first_instant < end && first < end;
    row.first_instant = inside ? std::max<Id>(row.first_instant - first, 0) : kNoId;
  }
  const auto begins_outside = [&](const auto& row) {
    return row.begin_ns < from_ns || row.begin_ns >= to_ns;
  };
  KeepRuns(profile.kernel_runs, from_ns, to_ns < elapsed_ns ? to_ns : INT64_MAX);
  std::erase_if(profile.devices, begins_outside);
  // With hardly any others, the disturbed samples are all that can tell about the host.
  if (10 * std::ranges::count(profile.instants, false, &InstantRow::disturbed) <
      std::ssize(profile.instants)) {
    for (InstantRow& instant : profile.instants) instant.disturbed = false;
  }
  KeepBatches(profile, from_ns, to_ns);
  KeepWork(profile.work, from_ns, to_ns < elapsed_ns ? to_ns : INT64_MAX);
}

}  // namespace stackpoll
