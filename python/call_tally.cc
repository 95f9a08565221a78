#include "python/call_tally.h"

#include <algorithm>

namespace stackpoll::python {

void CallTally::Add(std::span<const RawFrame> frames, KnownCalls& calls) {
  constexpr std::size_t kMostSites = 10'000;
  constexpr int kFewestSightings = 5;
  if (sites_.size() > kMostSites) sites_.clear();
  RawFrame caller;
  for (auto callee = frames.rbegin();; caller = *callee++) {
    Site& site = sites_[{caller.code, caller.position}];
    ++site.reads;
    if (callee == frames.rend()) return;
    ++site.calling;
    const int sightings = ++site.callees[callee->code];
    // The frame pointer is read at another moment, and misses up to half of a brief call.
    if (sightings >= kFewestSightings && 3 * sightings > std::max(2 * site.calling, site.reads))
      calls.NoteStable(caller, *callee);
  }
}

}  // namespace stackpoll::python
