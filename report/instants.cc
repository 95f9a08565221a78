#include "report/instants.h"

#include <algorithm>

namespace stackpoll {

void ForEachInstant(const Profile& profile, const std::function<void(const Instant&)>& visit) {
  std::vector<const SampleRow*> runs;
  std::vector<Observation> threads;
  auto next_run = profile.samples.begin();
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
    for (const SampleRow* run : runs) {
      // A launch or copy call that drags on while the GPU works is held up by that work.
      const bool held =
          first != last && run->state == state::kCudaApi &&
          std::ranges::binary_search(profile.slow_calls,
                                     SlowCallRow{id, profile.threads[Index(run->thread)].tid});
      threads.push_back({run->thread, run->stack, run->complete,
                         held ? state::kGpuWait : std::string_view{run->state}});
    }
    visit({id, threads, {first, last}});
  }
}

}  // namespace stackpoll
