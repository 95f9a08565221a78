#pragma once

#include <cmath>
#include <cstddef>
#include <map>
#include <utility>
#include <vector>

#include "analysis/stats/doubts.h"
#include "analysis/stats/series.h"
#include "analysis/stats/strata.h"

namespace stackpoll {

// Counts hits for many rows at once, trial by trial, and keeps only the sums that intervals need.
class Tally {
 public:
  using Counter = std::size_t;
  static constexpr Counter kNeverHit = SIZE_MAX;

  Counter NewCounter() {
    current_.emplace_back();
    hits_.emplace_back();
    return hits_.size() - 1;
  }

  // Where trials are instants: call before the hits of each thread's sample.
  void BeginSample(std::string_view state, Doubts::OfSample doubt, double weight = 1) {
    doubts_.BeginSample(state, doubt, weight);
  }
  void BeginSample(std::string_view state, const SampleRow& row) {
    BeginSample(state, Doubts::OfSample::Of(row));
  }

  // Adds to the current trial. `amount` must be above 0.
  void Add(Counter counter, double amount = 1) {
    if (current_[counter] == 0) touched_.push_back(counter);
    current_[counter] += amount;
    doubts_.Hit(counter, amount);
  }

  // Ends a trial of `size`, of which one counter could have had all. With a `slot`, the trial is
  // added to the counters' series too.
  void EndTrial(double size, const BucketSlot* slot = nullptr) {
    if (size <= 0) return;
    trials_ = {trials_.count + 1, trials_.m + size, trials_.mm + size * size};
    if (slot != nullptr) {
      series_.resize(hits_.size());
      trial_series_.Add(*slot, size, size);
    }
    for (const Counter counter : touched_) {
      const double k = std::exchange(current_[counter], 0);
      hits_[counter].Add(k, size);
      if (slot != nullptr) series_[counter].Add(*slot, k, size);
    }
    touched_.clear();
  }

  // Where trials are instants: call after each, with the part of a merged profile that it ends.
  void EndPart(const Part* part) {
    if (part != nullptr) strata_.EndPart(*part, hits_, trials_);
  }

  // Of thread-time. The first leaves the uncertain samples to its caller.
  Share CountedShareOf(Counter counter, const Estimator& estimator) const {
    if (strata_.instants() > 0) return strata_.ShareOf(counter, estimator);
    return estimator.OfInstants(hits(counter), trials_);
  }
  Share ShareOf(Counter counter, const Estimator& estimator) const {
    return doubts_.Widen(CountedShareOf(counter, estimator), counter, trials_.m);
  }
  // For a counter that goes by the state of samples, and not by their stacks.
  Share ShareOfState(Counter counter, const Estimator& estimator) const {
    return doubts_.IsStateFromStack(counter) ? ShareOf(counter, estimator)
                                             : CountedShareOf(counter, estimator);
  }
  // Of instants. It has its count of hits also where merged files weigh them unequally.
  Share ShareOfInstants(Counter counter, const Estimator& estimator) const {
    Share share = CountedShareOf(counter, estimator);
    share.hits = std::llround(hits(counter).k);
    return share;
  }
  double uncertain_samples() const { return doubts_.count(); }
  double blurred_samples() const { return doubts_.blurred(); }

  Hits hits(Counter counter) const { return counter < size() ? hits_[counter] : Hits{}; }
  Series series(Counter counter) const {
    return counter < series_.size() ? series_[counter] : Series{};
  }
  // That of a counter that has all of every trial.
  const Series& trial_series() const { return trial_series_; }
  std::size_t size() const { return hits_.size(); }
  const Strata& strata() const { return strata_; }
  const Trials& trials() const { return trials_; }

 private:
  std::vector<double> current_;
  std::vector<Hits> hits_;
  std::vector<Series> series_;
  Series trial_series_;
  Strata strata_;
  Doubts doubts_;
  std::vector<Counter> touched_;
  Trials trials_;
};

// One counter of a tally for each key that is met.
template <typename Key>
class Counters {
 public:
  Tally::Counter Of(const Key& key, Tally& tally) {
    const auto [entry, is_new] = counters_.try_emplace(key);
    if (is_new) entry->second = tally.NewCounter();
    return entry->second;
  }

  Tally::Counter Find(const Key& key) const {
    const auto entry = counters_.find(key);
    return entry != counters_.end() ? entry->second : Tally::kNeverHit;
  }

  auto begin() const { return counters_.begin(); }
  auto end() const { return counters_.end(); }

 private:
  std::map<Key, Tally::Counter> counters_;
};

}  // namespace stackpoll
