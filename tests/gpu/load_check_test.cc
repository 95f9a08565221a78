#include "gpu/device/load_check.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace stackpoll::test {
namespace {

constexpr std::int64_t kMilli = 1'000'000;

protocol::Load LoadOf(std::int64_t from_ms, std::int64_t to_ms, std::uint32_t percent) {
  return {.begin_ns = from_ms * kMilli, .end_ns = to_ms * kMilli, .percent = percent};
}

bool IsIdle(const std::vector<protocol::Load>& periods) {
  return HasGoneIdle(periods, 1000 * kMilli);
}

TEST(GoneIdle, IsShownOnlyByPeriodsThatReachPastTheHold) {
  EXPECT_FALSE(IsIdle({}));
  EXPECT_FALSE(IsIdle({LoadOf(0, 1000, 0)})) << "an old figure, of a period of a second";
  EXPECT_FALSE(IsIdle({LoadOf(4, 1004, 0)})) << "a kernel that had just begun would round to 0";
  EXPECT_FALSE(IsIdle({LoadOf(500, 1500, 50)}));
  EXPECT_TRUE(IsIdle({LoadOf(100, 1100, 0)}));
}

TEST(GoneIdle, BesideAnotherProcessTakesTwoWholePeriods) {
  EXPECT_FALSE(IsIdle({LoadOf(900, 1100, 60), LoadOf(1100, 1300, 60)}));
  EXPECT_TRUE(IsIdle({LoadOf(1100, 1300, 60), LoadOf(1300, 1500, 60)}));
  EXPECT_FALSE(IsIdle({LoadOf(1100, 1300, 60), LoadOf(1300, 1500, 99)}));
}

TEST(LoadCheck, NothingIsIdleUntilAWholeSettledPeriodAgrees) {
  LoadCheck check(100 * kMilli);
  check.AddPeriod(LoadOf(0, 200, 0));
  check.AddPeriod(LoadOf(200, 400, 0));
  check.Settle(399 * kMilli);
  EXPECT_EQ(check.idle_known_until_ns(), 100 * kMilli);
  check.Settle(400 * kMilli);
  EXPECT_EQ(check.idle_known_until_ns(), INT64_MAX);
}

TEST(LoadCheck, DoubtBeginsWithTheExcessAndConcurrentRecordsCountOnce) {
  LoadCheck check(0);
  for (int stream = 0; stream < 2; ++stream) check.AddRecord(100 * kMilli, 300 * kMilli);
  check.AddPeriod(LoadOf(0, 200, 50));
  check.AddPeriod(LoadOf(200, 400, 100));
  check.Settle(400 * kMilli);
  EXPECT_TRUE(check.refuted());
  EXPECT_EQ(check.idle_known_until_ns(), 200 * kMilli);
}

TEST(LoadCheck, RefutesJustTheTimelinesWithHiddenWork) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const std::uint32_t hidden = seed % 2 == 0 ? 0 : 6 + seed % 20;
    LoadCheck check(0);
    for (std::int64_t from_ms = 0; from_ms < 5000; from_ms += 200) {
      const auto recorded = static_cast<std::uint32_t>(random() % 70);
      for (std::int64_t slot = recorded; slot-- > 0;) {
        check.AddRecord((from_ms + 2 * slot) * kMilli, (from_ms + 2 * slot + 2) * kMilli);
      }
      const auto rounding = static_cast<std::uint32_t>(random() % 2);
      check.AddPeriod(LoadOf(from_ms, from_ms + 200, recorded + hidden + rounding));
      check.Settle((from_ms + 200) * kMilli);
    }
    EXPECT_EQ(check.idle_known_until_ns(), hidden > 0 ? 0 : INT64_MAX) << seed;
  }
}

}  // namespace
}  // namespace stackpoll::test
