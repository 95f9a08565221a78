#include "python/call_tally.h"

#include <gtest/gtest.h>

#include <random>

namespace stackpoll::test {
namespace {

using python::RawFrame;

// One instruction makes a brief call. Reads miss it often, and at times show a stale callee.
// Another follows the call, and is at times read with the callee that has returned.
TEST(CallTally, LearnsABriefCallAndNotWhatTornReadsShow) {
  constexpr RawFrame kCalls{.code = 1, .position = 10};
  constexpr RawFrame kFollows{.code = 1, .position = 20};
  constexpr RawFrame kCallee{.code = 2};
  constexpr RawFrame kStale{.code = 3};
  const std::vector<std::vector<RawFrame>> reads = {
      {kCallee, kCalls}, {kCalls}, {kStale, kCalls}, {kFollows}, {kCallee, kFollows}, {kCallee}};
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    std::discrete_distribution<std::size_t> draw({30, 20, 3, 40, 2, 5});
    python::KnownCalls calls;
    python::CallTally tally;
    for (int instant = 0; instant < 2000; ++instant) {
      tally.Add(reads[draw(random)], calls);
      if (instant != 100) continue;
      EXPECT_TRUE(calls.Has({}, kCalls)) << seed;
      EXPECT_TRUE(calls.Has(kCalls, kCallee)) << seed;
    }
    EXPECT_FALSE(calls.Has(kCalls, kStale)) << seed;
    EXPECT_FALSE(calls.Has(kFollows, kCallee)) << seed;
    EXPECT_FALSE(calls.Has({}, kCallee)) << seed;
  }
}

}  // namespace
}  // namespace stackpoll::test
