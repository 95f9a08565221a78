#include "sampler/schedule.h"

namespace stackpoll {

Schedule::Schedule(const Plan& plan, Time start, std::uint64_t seed)
    : plan_(plan), start_(start), random_(seed) {}

std::optional<Time> Schedule::Next(std::uint64_t taken) {
  if (plan_.samples && taken >= *plan_.samples) return std::nullopt;
  const double steps =
      static_cast<double>(drawn_++) + std::uniform_real_distribution<double>()(random_);
  const Duration elapsed = FromSeconds(steps / plan_.MeanRate());
  if (!plan_.samples && plan_.duration && elapsed > *plan_.duration) return std::nullopt;
  return start_ + elapsed;
}

}  // namespace stackpoll
