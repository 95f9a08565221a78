#include "analysis/gpu/gpu_shares.h"

#include <set>
#include <utility>

#include "analysis/gpu/kernel_lines.h"
#include "analysis/gpu/launch_shares.h"
#include "analysis/names/names.h"
#include "analysis/selection.h"
#include "analysis/stats/tally.h"
#include "runtimes/cuda.h"

namespace stackpoll {
namespace {

constexpr double kStarvedShare = 0.05;

using BatchesByKernel = std::map<Id, std::map<Id, KernelBatch>>;

struct TimelineCounts {
  std::int64_t instants = 0;
  std::int64_t busy = 0;
  std::set<Id> communicating;
  std::int64_t unknown = 0;
  std::map<Id, std::int64_t> by_operation;
  std::map<std::pair<Id, std::int64_t>, std::int64_t> by_memory;
};

TimelineCounts CountInstants(const Dataset& profile, const GpuRow& gpu) {
  TimelineCounts counts;
  std::vector<bool> busy(profile.instants.size());
  for (const ActivityRow& work : profile.activity) {
    if (work.gpu != gpu.id) continue;
    busy[Index(work.instant)] = true;
    ++counts.by_operation[work.operation];
    if (IsCommunication(profile.operations[Index(work.operation)].name))
      counts.communicating.insert(work.instant);
    if (work.memory != 0) ++counts.by_memory[{work.operation, work.memory}];
  }
  for (const GpuUse& use : profile.UsesOf(gpu.id)) {
    for (Id id = use.first_instant; id < use.end_instant; ++id, ++counts.instants) {
      if (busy[Index(id)]) {
        ++counts.busy;
      } else if (!use.IsKnownAt(profile.instants[Index(id)].time_ns)) {
        ++counts.unknown;
      }
    }
  }
  return counts;
}

// Sorts one GPU's PC samples by kernel and batch.
class SampleSorter {
 public:
  SampleSorter(const Dataset& profile, const GpuRow& gpu) {
    Id previous = kNoId;
    for (const BatchRow& batch : profile.batches) {
      if (batch.gpu == gpu.id) previous_batch_[batch.id] = std::exchange(previous, batch.id);
    }
    for (const BatchTimeRow& time : profile.batch_times) {
      if (!previous_batch_.contains(time.batch)) continue;
      KernelBatch& batch = kernels_[time.operation][time.batch];
      batch.traced_ns += time.traced_ns;
      batch.blurred_ns += time.blurred_ns;
      running_[time.batch].insert(time.operation);
    }
    for (const PcSampleRow& sample : profile.pc_samples) {
      if (!previous_batch_.contains(sample.batch)) continue;
      const bool separate =
          profile.operations[Index(sample.operation)].kind == operation_kind::kFunction;
      const Id kernel = separate ? OnlyKernelOf(sample.batch) : sample.operation;
      if (kernel != kNoId) kernels_[kernel][sample.batch].samples.push_back(&sample);
      by_batch_[sample.batch].emplace_back(&sample, kernel == kNoId);
    }
  }

  BatchesByKernel& kernels() { return kernels_; }

  std::vector<NamedShare> LooseFunctions(const Dataset& profile, const Estimator& estimator) const {
    Tally tally;
    Counters<Id> functions;
    for (const auto& [batch, samples] : by_batch_) {
      double size = 0;
      for (const auto& [sample, loose] : samples) {
        const auto count = static_cast<double>(sample->count);
        size += count;
        if (loose) tally.Add(functions.Of(sample->operation, tally), count);
      }
      tally.EndTrial(size);
    }
    std::vector<NamedShare> shares;
    for (const auto& [operation, counter] : functions) {
      shares.push_back(
          {profile.operations[Index(operation)].name,
           estimator.OfBatches(tally.hits(counter), tally.trials(), tally.trials().m)});
    }
    SortByShare(shares, &NamedShare::share);
    return shares;
  }

 private:
  // Samples arrive a little late, so the batch before counts too.
  Id OnlyKernelOf(Id batch) {
    std::set<Id> candidates = running_[batch];
    const std::set<Id>& before = running_[previous_batch_[batch]];
    candidates.insert(before.begin(), before.end());
    return candidates.size() == 1 ? *candidates.begin() : kNoId;
  }

  std::map<Id, Id> previous_batch_;
  std::map<Id, std::set<Id>> running_;
  BatchesByKernel kernels_;
  std::map<Id, std::vector<std::pair<const PcSampleRow*, bool>>> by_batch_;
};

}  // namespace

GpuReport AnalyzeGpu(const Dataset& profile, const OwnCode& own_code, const Estimator& estimator,
                     const GpuRow& gpu) {
  TimelineCounts counts = CountInstants(profile, gpu);
  const std::int64_t instants = counts.instants;
  GpuReport report{.gpu = gpu, .unknown = estimator.OfInstants(counts.unknown, instants)};
  // Anything may have been running at the unknown instants.
  const auto share_of = [&](std::int64_t hits) {
    Share share = estimator.OfInstants(hits, instants);
    share.high = estimator.OfInstants(hits + counts.unknown, instants).high;
    return share;
  };
  for (const GpuUse& use : profile.UsesOf(gpu.id)) report.processes.push_back(use.process);
  report.busy = share_of(counts.busy);
  if (!counts.communicating.empty())
    report.communication = share_of(std::ssize(counts.communicating));
  report.idle = share_of(instants - counts.busy - counts.unknown);
  report.starved = report.idle.fraction >= kStarvedShare;
  const LaunchShares launches(profile, own_code, estimator, gpu.id);
  report.launchers = launches.Divide(report.busy, std::nullopt);
  for (const auto& [key, hits] : counts.by_memory) {
    report.copies_by_memory[profile.operations[Index(key.first)].name].push_back(
        {key.second == host_memory::kPinned ? "pinned" : "pageable", share_of(hits)});
  }

  SampleSorter sorter(profile, gpu);
  for (const auto& [kernel, batches] : sorter.kernels()) counts.by_operation.try_emplace(kernel);
  for (const auto& [id, hits] : counts.by_operation) {
    const OperationRow& operation = profile.operations[Index(id)];
    if (operation.kind == operation_kind::kKernel) {
      KernelReport& kernel = report.kernels.emplace_back(
          KernelReport{operation.name, share_of(hits), id, IsCommunication(operation.name)});
      DivideKernel(profile, own_code, estimator, sorter.kernels()[id], kernel);
      kernel.launchers = launches.Divide(kernel.total, id);
    } else if (operation.kind != kFilteredOut) {
      report.copies.push_back({operation.name, share_of(hits)});
    }
  }
  SortByShare(report.kernels, &KernelReport::total);
  SortByShare(report.copies, &NamedShare::share);
  report.device_functions = sorter.LooseFunctions(profile, estimator);

  for (const BatchRow& batch : profile.batches) {
    if (batch.gpu != gpu.id) continue;
    report.pc_samples += batch.total;
    report.dropped_samples += batch.dropped;
    report.non_user_samples += batch.non_user;
  }
  return report;
}

}  // namespace stackpoll
