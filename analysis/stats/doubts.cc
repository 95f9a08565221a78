#include "analysis/stats/doubts.h"

#include <algorithm>

#include "profile/thread_states.h"

namespace stackpoll {

void Doubts::BeginSample(std::string_view state, OfSample doubt, double weight) {
  side_ = IsAsleep(state) ? 1 : 0;
  uncertain_ = doubt.uncertain;
  by_side_[side_] += doubt.uncertain * weight;
  all_[side_] += weight;
  blurred_ += doubt.blurred * weight;
  has_state_from_stack_[side_] |=
      state != state::kCpu && state != state::kRunnable && state != state::kBlocked;
}

bool Doubts::IsStateFromStack(std::size_t counter) const {
  const Row row = counter < rows_.size() ? rows_[counter] : Row{};
  return has_state_from_stack_[0] || (has_state_from_stack_[1] && row.sides[1] > 0);
}

void Doubts::Hit(std::size_t counter, double amount) {
  if (counter >= rows_.size()) rows_.resize(counter + 1);
  rows_[counter].sides[side_] += amount;
  rows_[counter].own += uncertain_ * amount;
}

Share Doubts::Widen(Share share, std::size_t counter, double size) const {
  if (count() == 0 && blurred_ == 0) return share;
  // A row that has no hit could be on either side.
  const Row row = counter < rows_.size() ? rows_[counter] : Row{};
  const bool unseen = row.sides[0] == 0 && row.sides[1] == 0;
  double possible = 0;
  for (const std::size_t side : {0U, 1U})
    possible += unseen || row.sides[side] > 0 ? by_side_[side] : 0;
  share.low = std::max(share.low - row.own / size, 0.0);
  share.high = std::min(share.high + std::max(possible - row.own, 0.0) / size, 1.0);
  return Blur(share, row, size);
}

// Time moves either way between the calls that sleep and all the work. It also moves from those
// calls to one stretch of the work, which it can double.
Share Doubts::Blur(Share share, const Row& row, double size) const {
  const auto [awake, asleep] = row.sides;
  if (awake == 0) return share;
  const double part = std::min(awake / all_[0], 1.0);
  double less = std::max(blurred_ * part, std::min(blurred_, awake / 2));
  double more = blurred_ * part;
  if (asleep > 0) {
    less = asleep >= all_[1] ? blurred_ * (1 - part) : blurred_;
    more = std::min(blurred_, all_[0] * (1 - part));
  }
  share.low = std::max(share.low - std::min(less, awake) / size, 0.0);
  share.high = std::min(share.high + more / size, 1.0);
  return share;
}

}  // namespace stackpoll
