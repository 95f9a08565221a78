// The three functions that the programs of tests/targets/cycles.cc time for themselves.
#pragma once

#include <array>
#include <stdexcept>
#include <string_view>

#include "tests/support/end_to_end.h"

namespace stackpoll::test {

inline constexpr std::array<std::string_view, 3> kPhases = {"void First<", "void Second<",
                                                            "void Third<"};

// Its share in the first group that runs the phases. Throws if there is none.
inline const Json& PhaseShare(const Json& report, std::size_t phase) {
  for (const Json& group : report["groups"]) {
    if (FunctionShare(group, kPhases[0]) > 0)
      return Named(group["functions"], "function", kPhases.at(phase))["total"];
  }
  throw std::runtime_error("no group runs the first phase");
}

// A 95% interval reaches two standard deviations, and this allows the other two.
inline void ExpectToHold(const Json& share, double truth, double samples) {
  EXPECT_LE(share["low"].get<double>(), truth + FourSigma(truth, samples) / 2) << share;
  EXPECT_GE(share["high"].get<double>(), truth - FourSigma(truth, samples) / 2) << share;
}

}  // namespace stackpoll::test
