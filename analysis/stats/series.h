#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "analysis/stats/intervals.h"

namespace stackpoll {

// The bucket of the timeline that a trial falls into, and how much it counts there.
struct BucketSlot {
  std::size_t bucket = 0;
  double weight = 1;
};

// A counter's sums in each bucket in which it has hits. Those of any range of buckets add up.
class Series {
 public:
  struct Entry {
    std::size_t bucket = 0;
    Hits hits;
  };

  // For a trial with `k` hits out of `m`.
  void Add(const BucketSlot& slot, double k, double m) {
    auto entry = std::ranges::lower_bound(entries_, slot.bucket, {}, &Entry::bucket);
    if (entry == entries_.end() || entry->bucket != slot.bucket) {
      entry = entries_.insert(entry, {slot.bucket});
    }
    entry->hits.Add(slot.weight * k, slot.weight * m);
  }

  const std::vector<Entry>& entries() const { return entries_; }  // In order.

 private:
  std::vector<Entry> entries_;
};

}  // namespace stackpoll
