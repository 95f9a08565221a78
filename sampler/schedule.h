#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <random>

#include "base/clock.h"

namespace stackpoll {

// How much to sample. With neither `samples` nor `duration`, sampling lasts until the target ends.
struct Plan {
  double rate_hz = 200;  // Ignored when both `samples` and `duration` are set.
  std::optional<std::uint64_t> samples;
  std::optional<Duration> duration;

  double MeanRate() const {
    return samples && duration ? static_cast<double>(*samples) / Seconds(*duration) : rate_hz;
  }

  // How many times rarer than by default the chores that go by the clock are to be, from 1 to 10.
  // The point of a low rate or of batches is a low cost, and they would be most of it.
  double Leisure(bool batching) const {
    return batching ? 10 : std::clamp(Plan{}.rate_hz / MeanRate(), 1.0, 10.0);
  }

  // The same for one chore, which is still done twice a second.
  Duration Stretch(Duration usual, bool batching = false) const {
    return FromSeconds(std::min(Seconds(usual) * Leisure(batching), 0.5));
  }
};

// The instants at which to sample: 16 uniform points in each equal block of time. Close up, that is
// a Poisson process, which no rhythm of the target's can fall into step with. Over longer times the
// count is steady, so that a free-running timer can keep pace with it.
class Schedule {
 public:
  Schedule(const Plan& plan, Time start, std::uint64_t seed);

  // The next instant, or nothing when the plan is fulfilled. `taken` counts the instants that
  // gave a sample so far; those that did not are replaced at the end, at the same mean rate.
  std::optional<Time> Next(std::uint64_t taken);

 private:
  static constexpr std::uint64_t kBlock = 16;

  Plan plan_;
  Time start_;
  std::mt19937_64 random_;
  std::uint64_t drawn_ = 0;
  std::uint64_t block_end_ = 0;
  double gaps_ = 0;  // The time of the last, in mean gaps.
};

}  // namespace stackpoll
