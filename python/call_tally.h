#pragma once

#include <map>

#include "python/known_calls.h"

namespace stackpoll::python {

// Learns the calls of a thread that may not be stopped, and that are too brief for reads in a row
// to agree on. A torn read shows the wrong callee now and then, but not at most reads of an
// instruction.
class CallTally {
 public:
  // For the first read of an instant, innermost first. Later ones find the thread slowed by it.
  void Add(std::span<const RawFrame> frames, KnownCalls& calls);

 private:
  struct Site {
    int reads = 0;
    int calling = 0;
    std::map<std::uint64_t, int> callees;
  };

  std::map<std::pair<std::uint64_t, std::uint64_t>, Site> sites_;  // By code and position.
};

}  // namespace stackpoll::python
