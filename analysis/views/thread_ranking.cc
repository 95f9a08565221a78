#include "analysis/views/thread_ranking.h"

namespace stackpoll {

std::vector<RankedThread> RankThreads(const Report& report, bool with_idle) {
  std::vector<RankedThread> threads;
  for (const GroupReport& group : report.groups) {
    if (group.idle && !with_idle) continue;
    double active = 0;
    for (const auto& [name, share] : group.states) {
      if (DescribeState(name).active) active += share.fraction;
    }
    const auto top = std::ranges::max_element(
        group.lines, {}, [](const LineShare& line) { return line.self.fraction; });
    threads.push_back({&group, top != group.lines.end() ? &*top : nullptr,
                       static_cast<double>(group.thread_samples) * active});
  }
  std::ranges::stable_sort(threads, std::greater{}, [](const RankedThread& thread) {
    return std::pair{thread.group->main, thread.active_samples};
  });
  return threads;
}

}  // namespace stackpoll
