#include "sampler/schedule.h"

#include <cmath>

namespace stackpoll {

Schedule::Schedule(const Plan& plan, Time start, std::uint64_t seed)
    : plan_(plan), start_(start), random_(seed) {}

std::optional<Time> Schedule::Next(std::uint64_t taken) {
  if (plan_.samples && taken >= *plan_.samples) return std::nullopt;
  if (drawn_ == block_end_) {
    const std::uint64_t left =
        plan_.samples.value_or(0) > drawn_ ? *plan_.samples - drawn_ : kBlock;
    gaps_ = static_cast<double>(drawn_);
    block_end_ = drawn_ + std::min(left, kBlock);
  }
  // The first of the points that remain, in what remains of the block.
  const double unit = std::exponential_distribution<double>{}(random_);
  gaps_ += (static_cast<double>(block_end_) - gaps_) *
           -std::expm1(-unit / static_cast<double>(block_end_ - drawn_));
  ++drawn_;
  const Duration elapsed = FromSeconds(gaps_ / plan_.MeanRate());
  if (!plan_.samples && plan_.duration && elapsed > *plan_.duration) return std::nullopt;
  return start_ + elapsed;
}

}  // namespace stackpoll
