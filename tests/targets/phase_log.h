#pragma once

#include <cstdint>

// One stretch of one thread in one phase, on the monotonic clock.
struct LoggedPhase {
  std::int64_t phase = 0;
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
};
