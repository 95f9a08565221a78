#include "analysis/stats/strata.h"

#include <utility>

namespace stackpoll {

void Strata::EndPart(const Part& part, std::span<const Hits> hits, const Trials& trials) {
  const Trials own = trials - std::exchange(so_far_, trials);
  if (own.m <= 0) return;
  const auto instants = static_cast<double>(part.end_instant - part.first_instant);
  const double per_sample = part.NsPerInstant();
  const double time = per_sample * own.m;
  const double unsteady =
      per_sample * per_sample * std::max(own.mm - own.m * own.m / instants, 0.0);
  const auto add = [&](Sums& sums, const Hits& total) {
    const Hits in_part = total - std::exchange(sums.so_far, total);
    const double p = std::min(in_part.k / own.m, 1.0);
    const double n = EffectiveTrials(in_part, own);
    const double cautious = (p * n + 2) / (n + 4);
    const double unit = time * time / n;
    sums.time += time * p;
    sums.variance += unit * p * (1 - p);
    sums.cautious_variance += unit * cautious * (1 - cautious);
    sums.unit_variance += unit;
    sums.unsteady_p += unsteady * p;
    sums.unsteady_pp += unsteady * p * p;
  };
  counters_.resize(hits.size(), without_hits_);
  for (std::size_t i = 0; i < hits.size(); ++i) add(counters_[i], hits[i]);
  add(without_hits_, {});
  instants_ += part.end_instant - part.first_instant;
  time_ += time;
  unsteady_ += unsteady;
}

Share Strata::ShareOf(std::size_t counter, const Estimator& estimator) const {
  const Sums& sums = counter < counters_.size() ? counters_[counter] : without_hits_;
  const double p = std::min(sums.time / time_, 1.0);
  const double spread = p * (1 - p);
  const double within =
      std::max(sums.variance, std::min(sums.cautious_variance, spread * sums.unit_variance));
  const double between =
      std::max(sums.unsteady_pp - 2 * p * sums.unsteady_p + p * p * unsteady_, 0.0);
  const double n =
      time_ * time_ * (spread > 0 ? spread / (within + between) : 1 / sums.unit_variance);
  return estimator.WithUncertainty(estimator.Binomial(p, n), so_far_);
}

}  // namespace stackpoll
