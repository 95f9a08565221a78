#include "analysis/views/timeline.h"

#include <unordered_map>

#include "analysis/gpu/gpu_tally.h"
#include "analysis/views/sample_kind.h"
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

// Counts a group's samples into the series of its timeline.
class GroupSeriesCounter {
 public:
  GroupSeriesCounter(const Analysis& analysis, const GroupReport& group)
      : analysis_(analysis), group_(group) {
    timeline_.lines.resize(group.lines.size());
    for (std::size_t i = 0; i < group.lines.size(); ++i) by_place_.push_back(i);
    std::ranges::sort(by_place_, {}, PlaceOfLine{group});
  }

  GroupTimeline Run(const TimeBuckets& buckets) && {
    analysis_.TallyGroup(
        group_.id, tally_, [this](const Observation& thread) { Add(thread); }, buckets.slots);
    for (const auto& [series, counter] : counters_) *series = tally_.series(counter);
    timeline_.trials = TrialsOverTime(tally_, buckets, group_.samples_in_doubt() / group_.trials.m);
    return std::move(timeline_);
  }

 private:
  struct PlaceOfLine {
    const GroupReport& group;
    const Place& operator()(std::size_t line) const { return group.lines[line].place; }
  };

  Tally::Counter CounterOf(Series& series) {
    const auto [entry, is_new] = counters_.try_emplace(&series);
    if (is_new) entry->second = tally_.NewCounter();
    return entry->second;
  }

  LineTimeline* LineOf(const FrameRow* frame) {
    LineTimeline*& line = line_of_frame_[frame];
    if (line != nullptr) return line;
    const auto found = std::ranges::lower_bound(by_place_, analysis_.own_code().RowOf(*frame), {},
                                                PlaceOfLine{group_});
    return line = &timeline_.lines.at(*found);
  }

  std::vector<std::uint32_t> CountersOf(const Observation& thread) {
    std::vector<std::uint32_t> counters;
    const auto add = [&](Series& series) {
      counters.push_back(static_cast<std::uint32_t>(CounterOf(series)));
    };
    add(timeline_.states[thread.state]);
    const Frames frames = analysis_.Shown(group_.id, thread.stack);
    if (!frames.empty()) add(LineOf(frames.front())->self);
    for (const FrameRow* frame : frames) {
      LineTimeline& line = *LineOf(frame);
      add(line.total);
      add(line.states[thread.state]);
      for (const Id id : thread.WaitsFor())
        add(line.waits_for[analysis_.profile().operations[Index(id)].name]);
    }
    SortUnique(counters);
    counters.shrink_to_fit();
    return counters;
  }

  void Add(const Observation& thread) {
    const auto [entry, is_new] = by_kind_.try_emplace(KindOf(thread));
    if (is_new) entry->second = CountersOf(thread);
    for (const Tally::Counter counter : entry->second) tally_.Add(counter);
    if (thread.state == state::kBlocked)
      tally_.Add(CounterOf(timeline_.blocked_by[analysis_.roles().WaitOf(thread)]));
    for (const RangeSampleRow& row : thread.ranges)
      tally_.Add(CounterOf(timeline_.ranges[analysis_.profile().ranges[Index(row.range_id)].name]));
  }

  const Analysis& analysis_;
  const GroupReport& group_;
  GroupTimeline timeline_;
  Tally tally_;
  std::vector<std::size_t> by_place_;  // The group's lines.
  std::unordered_map<const FrameRow*, LineTimeline*> line_of_frame_;
  std::unordered_map<Series*, Tally::Counter> counters_;
  std::map<SampleKind, std::vector<std::uint32_t>> by_kind_;
};

}  // namespace

GroupTimeline Timeline::Of(const GroupReport& group) const {
  return GroupSeriesCounter(analysis_, group).Run(buckets_);
}

GpuTimeline Timeline::Of(const GpuReport& gpu) const {
  GpuTally counts = TallyGpu(analysis_.profile(), gpu.gpu.id, buckets_.slots);
  // NVML alone does not tell when it was busy.
  for (const BucketSlot& slot :
       std::span{buckets_.slots}.first(gpu.samples == 0 ? buckets_.slots.size() : 0)) {
    counts.tally.Add(counts.unknown);
    counts.tally.EndTrial(1, &slot);
  }
  const Tally& tally = counts.tally;
  GpuTimeline timeline{.trials = TrialsOverTime(tally, buckets_),
                       .busy = tally.series(counts.busy),
                       .idle = tally.series(counts.idle),
                       .unknown = tally.series(counts.unknown),
                       .with_kernel = tally.series(counts.with_kernel),
                       .only_copies = tally.series(counts.only_copies),
                       .communicating = tally.series(counts.communicating)};
  // A kernel can have PC samples, and be running at no instant.
  for (const KernelReport& kernel : gpu.kernels) timeline.operations[kernel.name] = {};
  for (const auto& [id, counter] : counts.operations) {
    timeline.operations[analysis_.profile().operations[Index(id)].name] = tally.series(counter);
  }
  return timeline;
}

// A kernel's lines come again under each line that waits for it. Those that stand for less than a
// tenth of a sample are left out, which bounds their number.
TreeOptions Timeline::TreeOptionsFor(const TimelineTrials& trials) const {
  return {.smallest = 0.1 / std::max(trials.all.Total(), 1.0),
          .slots = buckets_.slots,
          .most_nodes = kMostNodes};
}

CallTree Timeline::TreeOf(const GroupReport& group, const TimelineTrials& trials) const {
  return GroupTree(analysis_, group, TreeOptionsFor(trials));
}

CallTree Timeline::TreeOf(const GpuReport& gpu, const GpuTimeline& timeline) const {
  CallTree tree = GpuTree(analysis_, gpu, TreeOptionsFor(timeline.trials));
  for (CallNode& node : tree) {
    if (node.is_operation) node.series = timeline.operations.at(node.place.function);
  }
  return tree;
}

}  // namespace stackpoll
