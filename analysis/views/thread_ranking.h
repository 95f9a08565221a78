#pragma once

#include <vector>

#include "analysis/report.h"

namespace stackpoll {

struct RankedThread {
  const GroupReport* group = nullptr;
  const LineShare* top_line = nullptr;  // By self share. Null if it has no line.
  double active_samples = 0;
};

// For a report in which each thread is a group: main threads first, then the most active.
std::vector<RankedThread> RankThreads(const Report& report, bool with_idle);

}  // namespace stackpoll
