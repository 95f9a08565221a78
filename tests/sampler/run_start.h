#pragma once

#include "base/clock.h"
#include "profile/profile.h"

namespace stackpoll::test {

// When a recording of a moment ago began, on the monotonic clock that targets go by.
inline std::int64_t MonotonicStartNs(const RunRow& run) {
  return run.started_unix_ns -
         Duration{std::chrono::system_clock::now().time_since_epoch()}.count() +
         Duration{Clock::now().time_since_epoch()}.count();
}

}  // namespace stackpoll::test
