#include "record/stolen_time.h"

#include <gmock/gmock.h>

namespace stackpoll::test {
namespace {

TEST(StolenTime, IsAShareOfTheTimeThatWasWanted) {
  constexpr std::string_view kBefore = "cpu  100 0 50 9000 7 0 0 500 0 0\ncpu0 1 2 3 4 5 6 7 8\n";
  const auto warning = ExplainStolenTime(kBefore, "cpu  350 0 100 99000 7 0 0 600 0 0\n");
  EXPECT_THAT(warning.value().message, testing::HasSubstr("took 25% of"));
  EXPECT_FALSE(ExplainStolenTime(kBefore, "cpu  9350 0 100 9000 7 0 0 600 0 0\n"));
  EXPECT_FALSE(ExplainStolenTime(kBefore, "cpu  101 0 50 9900 7 0 0 505 0 0\n"));
  EXPECT_FALSE(ExplainStolenTime("", ""));
}

}  // namespace
}  // namespace stackpoll::test
