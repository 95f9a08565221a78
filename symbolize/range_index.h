#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace stackpoll {

// Finds the address range that holds an address. Ranges may overlap: the one that starts last
// wins, and among equals the one that was added last.
template <typename T>
class RangeIndex {
 public:
  void Add(std::uint64_t start, std::uint64_t end, T value) {
    if (start < end) ranges_.push_back({start, end, end, std::move(value)});
  }

  // Call once, between the last Add() and the first Find().
  void Seal() {
    std::ranges::stable_sort(ranges_, {}, &Range::start);
    std::uint64_t reach = 0;
    for (Range& range : ranges_) range.reach = reach = std::max(reach, range.end);
  }

  T* Find(std::uint64_t address) {
    auto range = std::ranges::upper_bound(ranges_, address, {}, &Range::start);
    while (range != ranges_.begin() && (--range)->reach > address) {
      if (address < range->end) return &range->value;
    }
    return nullptr;
  }

 private:
  struct Range {
    std::uint64_t start;
    std::uint64_t end;
    std::uint64_t reach;  // The furthest end of this range and those before it.
    T value;
  };
  std::vector<Range> ranges_;
};

}  // namespace stackpoll
