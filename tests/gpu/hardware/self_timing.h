// Compares a report with what examples/gpu_phases.cu measured of itself.
#pragma once

#include <string>

#include "tests/support/end_to_end.h"

namespace stackpoll::test {

// One row of the example's log, in nanoseconds.
struct Step {
  std::int64_t began = 0;
  std::int64_t length = 0;
  std::int64_t host = 0;
  std::int64_t wait = 0;
  std::int64_t fill_chip = 0;
  std::int64_t one_warp = 0;
  std::int64_t long_loop = 0;
  std::int64_t short_loop = 0;
};
std::vector<Step> ReadSteps(const std::string& log_path);

// Shares of wall time.
struct SelfTiming {
  double host = 0;
  double wait = 0;
  double fill_chip = 0;
  double one_warp = 0;
  double long_loop = 0;
  double short_loop = 0;
};

// Over the ordinary steps in the example's log. One that took over twice the median had CUPTI's
// start-up or shutdown in it, which the profile must leave out as well.
SelfTiming ReadSelfTiming(const std::string& log_path);

// Finds the line of the example, as it was built, that holds a marker.
using LineFinder = std::function<int(std::string_view marker)>;
int LineInTodaysExample(std::string_view marker);

// Each share must be within 4σ + 2 points. Prints them side by side.
void ExpectAgreement(const Json& report, const SelfTiming& truth,
                     const LineFinder& line_with = LineInTodaysExample);

}  // namespace stackpoll::test
