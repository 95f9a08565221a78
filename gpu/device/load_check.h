// Two uses of NVML's GPU utilization (the load). Times are monotonic nanoseconds.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>

#include "gpu/protocol/protocol.h"

namespace stackpoll {

// True if the load proves that a process, which has queued nothing since `held_ns`, has no kernel
// running.
bool HasGoneIdle(std::span<const protocol::Load> periods, std::int64_t held_ns);

// CUPTI records only the last turn of a loop in a graph from before the attach, and nothing of a
// graph that a kernel launches. So once such work is possible, the gaps between one GPU's records
// count as idle only if the records account for its load.
class LoadCheck {
 public:
  explicit LoadCheck(std::int64_t from_ns) : from_ns_(from_ns), excess_since_ns_(from_ns) {}

  void AddRecord(std::int64_t begin_ns, std::int64_t end_ns);
  void AddPeriod(const protocol::Load& period);

  // Call when the records of all work that began before this time have been added.
  void Settle(std::int64_t time_ns);

  // Whether the GPU has been seen to run work that has no record.
  bool refuted() const { return refuted_; }
  std::int64_t idle_known_until_ns() const;

 private:
  std::int64_t CoveredIn(std::int64_t begin_ns, std::int64_t end_ns) const;

  std::int64_t from_ns_;
  std::map<std::int64_t, std::int64_t> covered_;  // Disjoint intervals, from beginning to end.
  std::deque<protocol::Load> periods_;
  bool judged_any_ = false;
  bool refuted_ = false;
  std::int64_t excess_ns_ = 0;
  std::int64_t excess_since_ns_;
};

}  // namespace stackpoll
