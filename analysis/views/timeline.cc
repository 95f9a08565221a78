#include "analysis/views/timeline.h"

#include <unordered_map>

#include "analysis/gpu/gpu_tally.h"
#include "analysis/views/time_buckets.h"
#include "base/sort_unique.h"

namespace stackpoll {
namespace {

// Estimator::UncertaintyOf(), and the share of samples that are uncertain, as two sums.
TimelineTrials TrialsOverTime(const Tally& tally, const TimeBuckets& buckets,
                              double uncertain_share = 0) {
  TimelineTrials trials{tally.trial_series()};
  for (std::size_t i = 0; i < buckets.taken.size(); ++i) {
    const double uncertain = (buckets.biased[i] + buckets.missed[i]) * Crowding(tally.trials());
    trials.uncertain.push_back(uncertain + uncertain_share * buckets.taken[i]);
    trials.due.push_back(uncertain + buckets.taken[i] - buckets.biased[i]);
  }
  return trials;
}

// A kernel's lines come again under each line that waits for it. Those that stand for less than a
// tenth of a sample are left out, which bounds the size of the tree.
TreeOptions TimelineTreeOptions(const Tally& tally, const TimeBuckets& buckets) {
  double weighted_samples = 0;
  for (const Series::Entry& entry : tally.trial_series().entries())
    weighted_samples += entry.hits.k;
  return {.smallest = 0.1 / std::max(weighted_samples, 1.0), .slots = buckets.slots};
}

GroupTimeline TimelineOfGroup(const Analysis& analysis, const GroupReport& group,
                              const TimeBuckets& buckets) {
  Tally tally;
  Counters<std::string_view> states;
  Counters<Place> lines;
  std::unordered_map<Id, std::vector<Tally::Counter>> lines_by_stack;
  const auto add = [&](const Observation& thread) {
    const auto [stack, is_new] = lines_by_stack.try_emplace(thread.stack);
    if (is_new) {
      for (const FrameRow* frame : analysis.Shown(group.id, thread.stack)) {
        stack->second.push_back(lines.Of(analysis.own_code().RowOf(*frame), tally));
      }
      SortUnique(stack->second);
    }
    for (const Tally::Counter line : stack->second) tally.Add(line);
    tally.Add(states.Of(thread.state, tally));
  };
  analysis.TallyGroup(group.id, tally, add, buckets.slots);

  GroupTimeline timeline{
      .group = &group,
      .trials = TrialsOverTime(tally, buckets, group.uncertain_samples / group.trials.m),
      .tree = GroupTree(analysis, group, TimelineTreeOptions(tally, buckets))};
  for (const auto& [name, counter] : states) timeline.states.emplace(name, tally.series(counter));
  for (const auto& [place, counter] : lines) timeline.lines.emplace(place, tally.series(counter));
  return timeline;
}

GpuTimeline TimelineOfGpu(const Analysis& analysis, const GpuReport& gpu,
                          const TimeBuckets& buckets) {
  const GpuTally counts = TallyGpu(analysis.profile(), gpu.gpu.id, buckets.slots);
  const Tally& tally = counts.tally;
  GpuTimeline timeline{.gpu = &gpu,
                       .trials = TrialsOverTime(tally, buckets),
                       .busy = tally.series(counts.busy),
                       .idle = tally.series(counts.idle),
                       .unknown = tally.series(counts.unknown),
                       .with_kernel = tally.series(counts.with_kernel),
                       .only_copies = tally.series(counts.only_copies),
                       .communicating = tally.series(counts.communicating),
                       .tree = GpuTree(analysis, gpu, TimelineTreeOptions(tally, buckets))};
  // A kernel can have PC samples, and be running at no instant.
  for (const KernelReport& kernel : gpu.kernels) timeline.operations[kernel.name] = {};
  for (const auto& [id, counter] : counts.operations) {
    timeline.operations[analysis.profile().operations[Index(id)].name] = tally.series(counter);
  }
  for (CallNode& node : timeline.tree) {
    if (node.is_operation) node.series = timeline.operations.at(node.place.function);
  }
  return timeline;
}

}  // namespace

Timeline MakeTimeline(const Analysis& analysis, bool with_idle) {
  const TimeBuckets buckets = MakeTimeBuckets(analysis);
  Timeline timeline{buckets.edges_ns, buckets.taken, analysis.estimator().z()};
  for (const GroupReport& group : analysis.report().groups) {
    if (with_idle || !group.idle)
      timeline.groups.push_back(TimelineOfGroup(analysis, group, buckets));
  }
  for (const GpuReport& gpu : analysis.report().gpus) {
    timeline.gpus.push_back(TimelineOfGpu(analysis, gpu, buckets));
  }
  return timeline;
}

}  // namespace stackpoll
