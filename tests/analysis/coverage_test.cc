// A report's intervals hold the truth as often as they say, and no more often.
#include <gtest/gtest.h>

#include "analysis/analysis.h"
#include "tests/support/files.h"
#include "tests/support/simulation.h"

namespace stackpoll::test {
namespace {

// So many that 4σ is 0.9 points. Sizes and shares vary, since the coverage of one count swings
// with both.
void ExpectCoverageOf95Percent(Id threads) {
  constexpr int kReports = 10'000;
  std::mt19937 random(18);
  int covered = 0;
  for (int i = 0; i < kReports; ++i) {
    const double truth = std::uniform_real_distribution(0.25, 0.75)(random);
    const Report report = Analyze(Simulate({truth, 1 - truth}, 40 + i % 40, random, threads), {});
    const auto& lines = report.groups.at(0).lines;
    const auto first = std::ranges::find(lines, 1, [](const auto& row) { return row.place.line; });
    covered +=
        first != lines.end() && first->total.low <= truth && truth <= first->total.high ? 1 : 0;
  }
  EXPECT_NEAR(static_cast<double>(covered) / kReports, 0.95, FourSigma(0.95, kReports));
}

TEST(ReportCoverage, OfOneThreadIs95Percent) { ExpectCoverageOf95Percent(1); }

TEST(ReportCoverage, OfThreadsInLockStepIs95Percent) { ExpectCoverageOf95Percent(4); }

}  // namespace
}  // namespace stackpoll::test
