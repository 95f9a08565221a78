#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "profile/profile.h"

namespace stackpoll {

// Tells whether some profiles are those of all the ranks of one run.
class RankCensus {
 public:
  // One that has no rank is ignored.
  void Add(const Profile& file);

  std::optional<Warning> ExplainMixedJobs() const;
  std::optional<Warning> ExplainMissingRanks() const;

 private:
  // Empty if there is none.
  std::string EvidenceOfMixing() const;

  std::map<std::int64_t, int> files_by_rank_;
  std::set<std::int64_t> rank_counts_;
  double latest_start_s_ = 0;
  double earliest_end_s_ = INFINITY;
};

}  // namespace stackpoll
