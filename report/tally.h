#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "report/intervals.h"

namespace stackpoll {

// Counts hits for many rows at once, trial by trial, and keeps only the sums that intervals need.
class Tally {
 public:
  using Counter = std::size_t;

  Counter NewCounter() {
    cells_.emplace_back();
    return cells_.size() - 1;
  }

  // Adds to the current trial. `amount` must be above 0.
  void Add(Counter counter, double amount = 1) {
    if (cells_[counter].current == 0) touched_.push_back(counter);
    cells_[counter].current += amount;
  }

  // Ends a trial of `size`, of which one counter could have had all.
  void EndTrial(double size) {
    if (size <= 0) return;
    trials_ = {trials_.count + 1, trials_.m + size, trials_.mm + size * size};
    for (const Counter counter : touched_) {
      Cell& cell = cells_[counter];
      const double k = cell.current;
      cell = {0, {cell.hits.k + k, cell.hits.kk + k * k, cell.hits.km + k * size}};
    }
    touched_.clear();
  }

  const Hits& hits(Counter counter) const { return cells_[counter].hits; }
  std::size_t size() const { return cells_.size(); }
  const Trials& trials() const { return trials_; }

 private:
  struct Cell {
    double current = 0;
    Hits hits;
  };
  std::vector<Cell> cells_;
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

  // No hits for a key that was never met.
  Hits HitsOf(const Key& key, const Tally& tally) const {
    const auto entry = counters_.find(key);
    return entry != counters_.end() ? tally.hits(entry->second) : Hits{};
  }

  auto begin() const { return counters_.begin(); }
  auto end() const { return counters_.end(); }

 private:
  std::map<Key, Tally::Counter> counters_;
};

}  // namespace stackpoll
