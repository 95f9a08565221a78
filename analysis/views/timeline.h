// A report's rows over time: sums for each bucket, which need only be added up for any range.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/views/call_tree.h"

namespace stackpoll {

// What the shares of a thread group or a GPU are shares of.
struct TimelineTrials {
  Series all;
  // By bucket. Over a range, Σuncertain / Σdue of the time might belong to any row.
  std::vector<double> uncertain;
  std::vector<double> due;
};

struct GroupTimeline {
  const GroupReport* group = nullptr;
  TimelineTrials trials;
  std::map<std::string, Series, std::less<>> states;
  std::map<Place, Series> lines;
  CallTree tree;
};

struct GpuTimeline {
  const GpuReport* gpu = nullptr;
  TimelineTrials trials;
  // As in GpuTally.
  Series busy;
  Series idle;
  Series unknown;
  Series with_kernel;
  Series only_copies;
  Series communicating;
  std::map<std::string, Series> operations;  // By name.
  CallTree tree;
};

struct Timeline {
  std::vector<std::int64_t> edges_ns;  // Of the buckets.
  std::vector<double> instants;        // In each.
  double z = 0;                        // The normal quantile of the confidence.
  std::vector<GroupTimeline> groups;
  std::vector<GpuTimeline> gpus;
};

// It points into the analysis's report.
Timeline MakeTimeline(const Analysis& analysis, bool with_idle);

}  // namespace stackpoll
