#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace stackpoll {

// CLOCK_MONOTONIC, which the profiler and the agent inside the target share.
using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = std::chrono::nanoseconds;

constexpr std::int64_t MonotonicNs(Time time) { return time.time_since_epoch().count(); }
constexpr Time FromMonotonicNs(std::int64_t ns) { return Time{Duration{ns}}; }
constexpr double Seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}
constexpr Duration FromSeconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

// The first multiple of `step` after `time`. All processes of a machine agree on these.
constexpr Time NextMultiple(Time time, Duration step) {
  return time - time.time_since_epoch() % step + step;
}

// A timeout for ppoll(2) that ends at `deadline`.
inline timespec TimeoutUntil(Time deadline) {
  const Time now = Clock::now();
  const std::int64_t ns = deadline > now ? (deadline - now).count() : 0;
  return {.tv_sec = ns / std::nano::den, .tv_nsec = ns % std::nano::den};
}

}  // namespace stackpoll
