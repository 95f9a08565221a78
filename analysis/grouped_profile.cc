#include "analysis/grouped_profile.h"

#include "analysis/goroutines.h"
#include "analysis/stats/lateness.h"
#include "runtimes/python.h"

namespace stackpoll {
namespace {

// Whoever asks for single threads gets them as they were.
Dataset SelectForGroups(Dataset profile, const AnalysisOptions& options,
                        const Selection& selection) {
  if (!options.split_threads && selection.threads.empty()) FollowGoroutines(profile);
  return Select(std::move(profile), selection);
}

}  // namespace

GroupedProfile::GroupedProfile(Dataset profile, const AnalysisOptions& options,
                               const Selection& selection)
    : profile_(SelectForGroups(std::move(profile), options, selection)),
      begin_ns_(selection.from.value_or(Duration::zero()).count()),
      is_partial_(IsFiltered(profile_) || !selection.threads.empty()),
      own_code_(profile_, options),
      groups_(GroupThreads(profile_, own_code_, functions_, options.split_threads)),
      estimator_(EstimatorFor(profile_, options)),
      group_of_thread_(profile_.threads.size(), kNoId) {
  for (Id id = 0; id < std::ssize(groups_); ++id) {
    shows_all_.push_back(own_code_.ShowsAll(group(id).stacks));
    for (const Id thread : group(id).threads) group_of_thread_[Index(thread)] = id;
  }
  // A server's main thread can spend most of its time outside the user's code, and a child process
  // has its parent's lines until it starts its own work.
  constexpr std::int64_t kChildsSamplesToOneOwn = 100;
  std::map<Id, std::int64_t> balances;
  std::map<Id, std::pair<bool, bool>> stacks;
  for (const SampleRow& run : profile_.samples) {
    const Id id = group_of_thread_[Index(run.thread)];
    if (id == kNoId || !group(id).main || shows_all(id) || run.state == state::kLoopIdle) continue;
    const auto [entry, is_new] = stacks.try_emplace(run.stack);
    auto& [is_own, is_python] = entry->second;
    if (is_new) is_own = HasOwn(WithoutInherited(run.stack));
    if (is_new) is_python = roles_.Of(run.stack).has_python;
    if (is_own) balances[id] += run.count * (group(id).kind == 0 ? 1 : kChildsSamplesToOneOwn);
    if (!is_own && is_python) balances[id] -= run.count;
  }
  for (const auto& [id, balance] : balances) shows_all_[Index(id)] = balance < 0;
}

bool GroupedProfile::HasOwn(const Frames& frames) const {
  return std::ranges::any_of(frames, [this](const FrameRow* one) { return own_code_.IsOwn(*one); });
}

// A forked worker has its parent's frames too, beyond its own.
Frames GroupedProfile::WithoutInherited(Id stack) const {
  Frames frames = FramesOf(profile_, stack);
  frames.erase(std::ranges::find_if(frames,
                                    [](const FrameRow* frame) {
                                      return StartsPythonWorker(frame->file, frame->function);
                                    }),
               frames.end());
  return frames;
}

Frames GroupedProfile::Telling(Id group, Id stack) const {
  Frames frames = Shown(group, stack);
  Frames worker = WithoutInherited(stack);
  const bool only_inherited = HasOwn(frames) && !HasOwn(worker);
  if (only_inherited) frames = std::move(worker);
  if (only_inherited || shows_all(group)) KeepTelling(frames);
  // A comprehension or a lambda is part of the line that it is on.
  const auto same_line = [](const FrameRow* a, const FrameRow* b) {
    return a->line > 0 && a->line == b->line && a->file == b->file;
  };
  frames.erase(frames.begin(), std::unique(frames.rbegin(), frames.rend(), same_line).base());
  return frames;
}

Place GroupedProfile::PlaceOf(Id group, Id stack) const {
  const Frames frames = Telling(group, stack);
  return frames.empty() ? Place{} : own_code_.RowOf(*frames.front());
}

void GroupedProfile::TallyGroup(Id group, Tally& tally,
                                const std::function<void(const Observation&)>& add,
                                std::span<const BucketSlot> slots) const {
  ForEachInstant(profile_, [&](const Instant& instant) {
    double threads = 0;
    for (const Observation& thread : instant.threads) {
      if (GroupOf(thread) != group) continue;
      ++threads;
      tally.BeginSample(thread.state, *thread.run);
      add(thread);
    }
    tally.EndTrial(threads, slots.empty() ? nullptr : &slots[Index(instant.id)]);
    tally.EndPart(instant.ends);
  });
}

}  // namespace stackpoll
