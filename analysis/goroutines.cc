#include "analysis/goroutines.h"

#include <algorithm>
#include <map>

#include "analysis/instants.h"

namespace stackpoll {
namespace {

// In the order in which they stand for a program.
enum class GoWork { kNotGo, kParked, kRuntime, kGoroutine, kMainGoroutine };

bool IsGoRuntime(const FrameRow* frame) { return frame->function.starts_with("runtime."); }

GoWork GoWorkIn(const Frames& frames) {
  if (std::ranges::none_of(frames, IsGoRuntime)) return GoWork::kNotGo;
  if (std::ranges::count(frames, "main.main", &FrameRow::function) > 0)
    return GoWork::kMainGoroutine;
  return std::ranges::all_of(frames, IsGoRuntime) ? GoWork::kRuntime : GoWork::kGoroutine;
}

class GoroutineFollower {
 public:
  explicit GoroutineFollower(const Dataset& profile) : profile_(profile), runs_(profile) {}

  void Add(const Instant& instant) {
    std::vector<SampleRow> now;
    now.reserve(instant.threads.size());
    for (const Observation& thread : instant.threads) now.push_back(*thread.run);
    for (SampleRow& main : now) {
      if (!ThreadOf(main).main || WorkOf(main) == GoWork::kNotGo) continue;
      SampleRow* best = &main;
      for (SampleRow& other : now) {
        if (ThreadOf(other).process == ThreadOf(main).process && WorkOf(other) > WorkOf(*best))
          best = &other;
      }
      std::swap(main, *best);
      std::swap(main.thread, best->thread);
    }
    for (SampleRow& sample : now) {
      runs_.Add(instant.id, std::move(sample));
    }
  }

  std::vector<SampleRow> TakeSamples() { return runs_.Take(); }

 private:
  const ThreadRow& ThreadOf(const SampleRow& sample) const {
    return profile_.threads[Index(sample.thread)];
  }

  GoWork WorkOf(const SampleRow& sample) {
    const auto [entry, is_new] = by_stack_.try_emplace(sample.stack);
    if (is_new) entry->second = GoWorkIn(FramesOf(profile_, sample.stack));
    const bool parked = IsAsleep(sample.state) && entry->second != GoWork::kMainGoroutine;
    return parked ? std::min(entry->second, GoWork::kParked) : entry->second;
  }

  const Dataset& profile_;
  std::map<Id, GoWork> by_stack_;
  RunPacker runs_;
};

}  // namespace

void FollowGoroutines(Dataset& profile) {
  // What a thread waits for on a GPU is recorded by thread.
  if (!profile.gpus.empty() ||
      std::ranges::count(profile.frames, "runtime.findRunnable", &FrameRow::function) == 0)
    return;
  GoroutineFollower follower(profile);
  ForEachInstant(profile, std::bind_front(&GoroutineFollower::Add, &follower), Samples::kAll);
  profile.samples = follower.TakeSamples();
}

}  // namespace stackpoll
