#pragma once

#include <span>
#include <vector>

#include "analysis/dataset.h"
#include "analysis/stats/intervals.h"

namespace stackpoll {

// Shares over the parts of a merged profile. Each part counts by its thread-time, whatever its rate
// was, and differences between parts are no part of the error. docs/design/statistics.md has the
// formulas.
class Strata {
 public:
  // `hits`, by counter, and `trials` are the sums up to the end of this part.
  void EndPart(const Part& part, std::span<const Hits> hits, const Trials& trials);

  // The instants of the parts that had any trial.
  Id instants() const { return instants_; }

  // A counter that was never seen has no hits.
  Share ShareOf(std::size_t counter, const Estimator& estimator) const;

 private:
  // Sums over parts. Variances are of thread-time, and not yet of a share.
  struct Sums {
    Hits so_far;
    double time = 0;
    double variance = 0;
    double cautious_variance = 0;  // With each part's share drawn towards a half.
    double unit_variance = 0;      // Without the factor p(1 − p).
    double unsteady_p = 0;         // The variance of the part's thread-time, times p and p².
    double unsteady_pp = 0;
  };

  std::vector<Sums> counters_;
  Sums without_hits_;
  Trials so_far_;
  Id instants_ = 0;
  double time_ = 0;
  double unsteady_ = 0;
};

}  // namespace stackpoll
