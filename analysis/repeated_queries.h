#pragma once

#include <map>
#include <vector>

#include "base/text.h"
#include "profile/profile.h"
#include "runtimes/cuda.h"

namespace stackpoll {

// The calls of cudaEventQuery, cudaStreamQuery and the driver's forms that the samples show to be
// made in a loop, for loops that the recorder cannot recognise in the code: in Python, through a
// wrapper, or with other calls in them. A query takes a microsecond or so. So a thread that is
// often in the same one at the next instant too makes it over and over, and does little else.
class RepeatedQueries {
 public:
  explicit RepeatedQueries(const Profile& profile) {
    if (std::ranges::none_of(profile.frames, IsQuery)) return;
    for (const StackRow& stack : profile.stacks) {
      const Id outer = stack.caller != kNoId ? sites_[Index(stack.caller)] : kNoId;
      const bool first = outer == kNoId && IsQuery(profile.frames[Index(stack.frame)]);
      sites_.push_back(first ? stack.caller : outer);
    }
    for (const SampleRow& run : profile.samples) {
      if (SiteOf(run) == kNoId) continue;
      Visits& visits = visits_[{run.thread, SiteOf(run)}];
      // A run of one stack counts once: the thread may be waiting for a core, or the driver's lock.
      ++visits.runs;
      visits.repeats += run.first_instant == visits.end_instant ? 1 : 0;
      visits.end_instant = run.first_instant + run.count;
    }
  }

  bool Holds(const SampleRow& run) const {
    // Python's own part of such a loop is about half. A few repeats come by chance.
    constexpr std::int64_t kOneIn = 4;
    constexpr std::int64_t kFewestRepeats = 10;
    if (SiteOf(run) == kNoId) return false;
    const Visits& visits = visits_.at({run.thread, SiteOf(run)});
    return visits.repeats >= kFewestRepeats && kOneIn * visits.repeats >= visits.runs;
  }

 private:
  struct Visits {
    std::int64_t runs = 0;
    std::int64_t repeats = 0;
    Id end_instant = kNoId;
  };

  static bool IsQuery(const FrameRow& frame) {
    return frame.cuda_call && IsCudaQuery(frame.function);
  }

  Id SiteOf(const SampleRow& run) const {
    const bool may_be = !sites_.empty() && run.stack != kNoId && run.state == state::kCudaApi;
    return may_be ? sites_[Index(run.stack)] : kNoId;
  }

  std::vector<Id> sites_;                       // By stack: that of the query's caller, if any.
  std::map<std::pair<Id, Id>, Visits> visits_;  // By thread and site.
};

}  // namespace stackpoll
