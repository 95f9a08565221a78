#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "analysis/stats/intervals.h"
#include "profile/profile.h"

namespace stackpoll {

// Counts the samples of a tally whose stacks are uncertain. Whether their thread was blocked is
// certain, so they are doubt only for the rows that have been seen on the same side of that.
class Doubts {
 public:
  struct OfSample {
    // Parts of the sample.
    double uncertain = 0;
    double blurred = 0;  // Too near a sleep to be placed.

    static OfSample Of(const SampleRow& run) { return {run.uncertain ? 1.0 : 0.0, run.Blurred()}; }
  };

  // The hits until the next call are of this sample.
  void BeginSample(std::string_view state, OfSample doubt, double weight);
  void Hit(std::size_t counter, double amount);

  // `size` is that of all trials together.
  Share Widen(Share share, std::size_t counter, double size) const;

  // Whether a state may be mistaken for one that is told from a stack, as a wait for the GPU is.
  bool IsStateFromStack(std::size_t counter) const;
  double count() const { return by_side_[0] + by_side_[1]; }
  double blurred() const { return blurred_; }

 private:
  struct Row {
    std::array<double, 2> sides{};
    double own = 0;
  };

  Share Blur(Share share, const Row& row, double size) const;

  std::vector<Row> rows_;
  std::array<double, 2> by_side_{};  // Awake, and blocked.
  std::array<double, 2> all_{};      // The same of all samples.
  double blurred_ = 0;
  std::size_t side_ = 0;
  double uncertain_ = 0;
  std::array<bool, 2> has_state_from_stack_{};
};

}  // namespace stackpoll
