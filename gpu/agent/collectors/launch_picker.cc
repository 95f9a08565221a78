#include "gpu/agent/collectors/launch_picker.h"

#include <algorithm>

namespace stackpoll::agent {

void LaunchPicker::Start(std::uint64_t seed) {
  const std::lock_guard lock(mutex_);
  on_ = true;
  random_.seed(seed);
  kinds_ = {};
  picked_ = {};
  rarity_ = expected_ns_ = 0;
}

void LaunchPicker::Stop() {
  const std::lock_guard lock(mutex_);
  on_ = false;
}

std::optional<double> LaunchPicker::Pick(std::uint64_t kind, std::uint32_t call) {
  const std::lock_guard lock(mutex_);
  if (!on_) return std::nullopt;
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  Kind& counts = kinds_[((kind * kGoldenRatio) >> 54U) % kinds_.size()];
  const double rarity = 1 / ++counts.launches;
  rarity_ += rarity;
  expected_ns_ += counts.mean_ns();
  const double probability =
      std::min(kPicksPerSecond / 2 * (rarity / rarity_ + counts.mean_ns() / expected_ns_), 1.0);
  if (std::uniform_real_distribution()(random_) >= probability) return std::nullopt;
  ++counts.picks;
  picked_[call % picked_.size()] = {call, &counts};
  return probability;
}

void LaunchPicker::Learn(std::span<const protocol::Span> spans) {
  const std::lock_guard lock(mutex_);
  for (const protocol::Span& span : spans) {
    const Picked& picked = picked_[span.call % picked_.size()];
    if (picked.kind == nullptr || picked.call != span.call) continue;
    picked.kind->picked_ns += static_cast<double>(span.end_ns - span.begin_ns);
  }
  // The sum must follow the means, or a kind that has just proved slow would be picked every time.
  expected_ns_ = 0;
  for (const Kind& kind : kinds_) expected_ns_ += kind.launches * kind.mean_ns();
}

void LaunchPicker::Age() {
  constexpr double kKept = 0.9;
  const std::lock_guard lock(mutex_);
  for (Kind& kind : kinds_) {
    kind = {kind.launches * kKept, kind.picks * kKept, kind.picked_ns * kKept};
  }
  rarity_ *= kKept;
  expected_ns_ *= kKept;
}

}  // namespace stackpoll::agent
