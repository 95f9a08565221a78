#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "python/call_tally.h"

namespace stackpoll::python {

// Walks the frames of one thread while it runs on. A read that has changed is never dropped, since
// that would favour long calls. It is mended: see "Reading a running thread" in
// docs/design/python.md.
class RunningWalker {
 public:
  struct Walk {
    std::vector<RawFrame> frames;  // Innermost first. They have anchors only if `lasts`.
    bool lasts = false;            // The thread stayed at one instruction for some microseconds.
    bool torn = false;             // Its parts did not fit, as when a call was over within it.
    bool whole = true;             // No inner frame has been left out that may be real.
    bool known = true;             // False if a stop is to confirm it.
    bool goes_on = false;          // Reads agree on a further call, which a stop is to confirm.
    std::vector<std::uint64_t> unsteady;  // The code of frames that came or went meanwhile.
  };

  // Nothing if `state` is no longer the thread's, or its outermost frame could not be confirmed.
  std::optional<Walk> Read(const Layout& layout, pid_t tid, std::uint64_t state,
                           const ThreadMarks& marks, KnownCalls& calls, bool may_stop);

 private:
  void Remember(std::uint64_t innermost);

  CallTally tally_;
  std::vector<std::uint64_t> blocks_;    // Those that the last read needed.
  std::deque<std::uint64_t> innermost_;  // Where it has lately had its innermost frame.
};

}  // namespace stackpoll::python
