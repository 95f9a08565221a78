#include "analysis/instants.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "analysis/repeated_queries.h"
#include "analysis/selection.h"
#include "profile/builder.h"
#include "runtimes/jax.h"

namespace stackpoll {
namespace {

// The samples that are blocked in a runtime's wait for work that may be on a GPU.
class RuntimeWaits {
 public:
  explicit RuntimeWaits(const Profile& profile) : profile_(profile) {}

  bool Holds(const SampleRow& run) {
    if (run.state != state::kBlocked || profile_.gpus.empty()) return false;
    const auto [entry, is_new] = by_stack_.try_emplace(run.stack);
    if (is_new)
      entry->second =
          std::ranges::any_of(FramesOf(profile_, run.stack), AwaitsJaxArray, &FrameRow::function);
    return entry->second;
  }

 private:
  const Profile& profile_;
  std::unordered_map<Id, bool> by_stack_;
};

std::vector<Id> OperationsSeenBy(const Dataset& profile, const SampleRow& run, Id instant,
                                 std::span<const ActivityRow> at_instant) {
  std::vector<Id> operations;
  if (run.skidded && run.state != state::kBlocked) {
    const std::vector<ThreadActivityRow>& rows = profile.thread_activity;
    for (auto row = std::ranges::lower_bound(rows, ThreadActivityRow{instant, run.thread, 0});
         row != rows.end() && row->instant == instant && row->thread == run.thread; ++row) {
      operations.push_back(row->operation);
    }
    return operations;
  }
  for (const ActivityRow& row : at_instant) {
    const bool own =
        profile.UseAt(row.gpu, instant)->process == profile.threads[Index(run.thread)].process;
    if (own && std::ranges::count(operations, row.operation) == 0)
      operations.push_back(row.operation);
  }
  return operations;
}

// Whether `holds` for any GPU of the sample's process.
template <typename Predicate>
bool ForAnyGpuOf(const Dataset& profile, const SampleRow& run, Id instant, Predicate holds) {
  return std::ranges::any_of(profile.gpus, [&](const GpuRow& gpu) {
    const std::optional<GpuUse> use = profile.UseAt(gpu.id, instant);
    return use && use->process == profile.threads[Index(run.thread)].process && holds(gpu, *use);
  });
}

Observation::Card CardAt(const Dataset& profile, const SampleRow& run, Id instant) {
  using Card = Observation::Card;
  const auto any_is = [&](Card card) {
    return ForAnyGpuOf(profile, run, instant, [&](const GpuRow& gpu, auto&) {
      const DeviceSampleRow* seen = profile.DeviceSampleAt(gpu.id, instant);
      return card == (seen == nullptr ? Card::kUnseen : (seen->busy ? Card::kBusy : Card::kIdle));
    });
  };
  if (any_is(Card::kBusy)) return Card::kBusy;
  return any_is(Card::kIdle) && !any_is(Card::kUnseen) ? Card::kIdle : Card::kUnseen;
}

// Tells which samples wait for the GPU, beyond those whose stacks say so, and for what.
class GpuWaits {
 public:
  GpuWaits(const Dataset& profile, bool borrows) : profile_(profile), borrows_(borrows) {}

  void Complete(Observation& thread, Id instant, std::span<const ActivityRow> work) {
    const SampleRow& run = *thread.run;
    const bool awaits = runtime_waits_.Holds(run);
    if (!awaits && run.state != state::kGpuWait && run.state != state::kCudaApi) return;
    const std::int64_t time_ns = profile_.instants[Index(instant)].time_ns;
    const auto any_gpu = [&](auto holds) { return ForAnyGpuOf(profile_, run, instant, holds); };
    bool waits = false;
    if (any_gpu([&](auto&, const GpuUse& use) { return use.Traces(time_ns); })) {
      thread.tracing = Observation::Tracing::kTraced;
      thread.gpu_operations = OperationsSeenBy(profile_, run, instant, work);
      // A launch or copy call that is slow while the GPU works is waiting for that work.
      const SlowCallRow call{instant, profile_.threads[Index(run.thread)].tid};
      waits = !thread.gpu_operations.empty() &&
              (awaits || std::ranges::binary_search(profile_.slow_calls, call));
    } else if (const auto lent = profile_.borrowed_waits.find({instant, run.thread});
               borrows_ && lent != profile_.borrowed_waits.end()) {
      thread.tracing = Observation::Tracing::kBorrowed;
      thread.gpu_operations = lent->second;
      waits = !thread.gpu_operations.empty();
    } else {
      thread.tracing = Observation::Tracing::kUntraced;
      thread.card = CardAt(profile_, run, instant);
      waits = awaits && thread.card != Observation::Card::kIdle &&
              any_gpu([](auto&, auto&) { return true; });
    }
    const bool polls = queries_.Holds(run) &&
                       (!thread.gpu_operations.empty() ||
                        !any_gpu([&](auto&, const GpuUse& use) { return use.IsKnownAt(time_ns); }));
    if (waits || polls) thread.state = state::kGpuWait;
  }

 private:
  const Dataset& profile_;
  const bool borrows_;
  const RepeatedQueries queries_{profile_};
  RuntimeWaits runtime_waits_{profile_};
};

}  // namespace

void ForEachInstant(const Dataset& profile, const std::function<void(const Instant&)>& visit,
                    Samples samples) {
  std::vector<const SampleRow*> runs;
  std::vector<Observation> threads;
  GpuWaits gpu_waits(profile, samples != Samples::kAsRecorded);
  auto next_run = profile.samples.begin();
  auto part = profile.parts.begin();
  for (Id id = 0; id < std::ssize(profile.instants); ++id) {
    std::erase_if(runs,
                  [&](const SampleRow* run) { return run->first_instant + run->count <= id; });
    for (; next_run != profile.samples.end() && next_run->first_instant <= id; ++next_run) {
      if (!profile.threads[Index(next_run->thread)].profiler) runs.push_back(&*next_run);
    }
    const auto [first, last] = std::equal_range(
        profile.activity.begin(), profile.activity.end(), ActivityRow{.instant = id},
        [](const ActivityRow& a, const ActivityRow& b) { return a.instant < b.instant; });

    threads.clear();
    const bool counts = samples != Samples::kUndisturbed || !profile.instants[Index(id)].disturbed;
    for (const SampleRow* run : std::span{runs}.first(counts ? runs.size() : 0)) {
      Observation& thread = threads.emplace_back(Observation{run, run->thread, kNoId, run->state});
      gpu_waits.Complete(thread, id, {first, last});
      if (run->state == kFilteredOut) continue;
      thread.stack = run->stack;
      const std::int64_t tid = profile.threads[Index(run->thread)].tid;
      const auto [first_range, last_range] = std::equal_range(
          profile.range_samples.begin(), profile.range_samples.end(), RangeSampleRow{id, tid},
          [](const RangeSampleRow& a, const RangeSampleRow& b) {
            return std::tie(a.instant, a.tid) < std::tie(b.instant, b.tid);
          });
      thread.ranges = {first_range, last_range};
    }
    const bool ends_part = part != profile.parts.end() && part->end_instant == id + 1;
    visit({id, threads, {first, last}, ends_part ? &*part++ : nullptr});
  }
}

void RunPacker::Add(Id instant, SampleRow sample) {
  sample.first_instant = instant;
  sample.count = 1;
  std::optional<std::size_t>& last = latest_[Index(sample.thread)];
  if (last && ExtendRun(runs_[*last], sample)) return;
  last = runs_.size();
  runs_.push_back(std::move(sample));
}

}  // namespace stackpoll
