#include "sampler/schedule.h"

#include <cmath>

namespace stackpoll {

Schedule::Schedule(const Plan& plan, Time start, std::uint64_t seed)
    : plan_(plan), start_(start), random_(seed) {}

std::optional<Time> Schedule::Next(std::uint64_t taken) {
  if (plan_.samples && taken >= *plan_.samples) return std::nullopt;
  elapsed_s_ += DrawGapSeconds();
  ++drawn_;
  if (!plan_.samples && plan_.duration && elapsed_s_ > Seconds(*plan_.duration)) {
    return std::nullopt;
  }
  return start_ + FromSeconds(elapsed_s_);
}

double Schedule::DrawGapSeconds() {
  const double unit_gap = std::exponential_distribution<double>{}(random_);
  if (!plan_.samples || !plan_.duration) return unit_gap / plan_.rate_hz;

  const double window_s = Seconds(*plan_.duration);
  if (drawn_ >= *plan_.samples) return unit_gap * window_s / static_cast<double>(*plan_.samples);
  // A Poisson process that is known to have N points in a window has them uniformly in it. This
  // is the first of the points that remain, in what remains of the window.
  const auto remaining = static_cast<double>(*plan_.samples - drawn_);
  return (window_s - elapsed_s_) * -std::expm1(-unit_gap / remaining);
}

}  // namespace stackpoll
