#include "analysis/stats/intervals.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <functional>
#include <random>

#include "analysis/stats/tally.h"
#include "tests/support/files.h"

namespace stackpoll::test {
namespace {

Estimator Wilson() { return {0.95, IntervalMethod::kWilson}; }
Estimator Exact() { return {0.95, IntervalMethod::kExact}; }

TEST(Intervals, ReproduceTheReferenceTable) {
  struct Row {
    int hits, n;
    double wilson_low, wilson_high, exact_low, exact_high;
  };
  constexpr std::array<Row, 4> kTable = {{{10, 20, 0.2993, 0.7007, 0.2720, 0.7280},
                                          {0, 20, 0, 0.1611, 0, 0.1684},
                                          {81, 263, 0.2553, 0.3662, 0.2527, 0.3676},
                                          {1, 29, 0.0061, 0.1718, 0.0009, 0.1776}}};
  for (const Row& row : kTable) {
    const Share wilson = Wilson().OfInstants(row.hits, row.n);
    const Share exact = Exact().OfInstants(row.hits, row.n);
    EXPECT_NEAR(wilson.low, row.wilson_low, 5e-5);
    EXPECT_NEAR(wilson.high, row.wilson_high, 5e-5);
    EXPECT_NEAR(exact.low, row.exact_low, 5e-5);
    EXPECT_NEAR(exact.high, row.exact_high, 5e-5);
    EXPECT_EQ(wilson.hits, row.hits);
    EXPECT_EQ(wilson.n, row.n);
  }
}

TEST(Intervals, HoldTheirEstimateAndMirrorEachOther) {
  std::mt19937 random(1);
  for (int i = 0; i < 500; ++i) {
    const double n = std::exp(std::uniform_real_distribution<double>(0, 14)(random));
    const double p = i % 50 == 0 ? 0 : std::uniform_real_distribution<double>(0, 1)(random);
    for (const Estimator& estimator : {Wilson(), Exact()}) {
      const Share share = estimator.Binomial(p, n);
      ASSERT_TRUE(0 <= share.low && share.low <= p && p <= share.high && share.high <= 1)
          << p << " " << n;
      ASSERT_NEAR(estimator.Binomial(1 - p, n).high, 1 - share.low, 1e-9);
    }
  }
}

// Four sigma of a coverage of 95% is then 0.9 points.
constexpr int kCoverageRuns = 10'000;

// How often the interval holds `truth`. `trial` gives the hits and the size of one trial.
double Coverage(double truth, int trials, const std::function<std::pair<double, double>()>& trial,
                const std::function<Share(const Hits&, const Trials&)>& estimate) {
  int covered = 0;
  for (int run = 0; run < kCoverageRuns; ++run) {
    Tally tally;
    const Tally::Counter counter = tally.NewCounter();
    for (int i = 0; i < trials; ++i) {
      const auto [hits, size] = trial();
      if (hits > 0) tally.Add(counter, hits);
      tally.EndTrial(size);
    }
    const Share share = estimate(tally.hits(counter), tally.trials());
    covered += share.low <= truth && truth <= share.high ? 1 : 0;
  }
  return static_cast<double>(covered) / kCoverageRuns;
}

Share OfInstants(const Hits& hits, const Trials& trials) {
  return Wilson().OfInstants(hits, trials);
}

TEST(Intervals, CoverEightThreadsInLockStep) {
  std::mt19937 random(2);
  const auto trial = [&] {
    return std::pair{std::bernoulli_distribution(0.3)(random) ? 8.0 : 0.0, 8.0};
  };
  EXPECT_NEAR(Coverage(0.3, 200, trial, OfInstants), 0.95, FourSigma(0.95, kCoverageRuns));
}

// The smaller of two trial counts errs on the wide side, so this coverage has only a floor.
TEST(Intervals, CoverAPoolThatBurstsWhichTheFirstCountAloneDoesNot) {
  std::mt19937 random(3);
  const auto trial = [&] {
    return std::bernoulli_distribution(0.03)(random) ? std::pair{8.0, 8.0} : std::pair{0.0, 1.0};
  };
  const auto first_alone = [](const Hits& h, const Trials& t) {
    return Wilson().Binomial(h.k / t.m, t.m * t.m / t.mm);
  };
  constexpr double kTruth = 0.24 / 1.21;
  EXPECT_GT(Coverage(kTruth, 500, trial, OfInstants), 0.95 - FourSigma(0.95, kCoverageRuns));
  EXPECT_LT(Coverage(kTruth, 100, trial, first_alone), 0.95 - FourSigma(0.95, kCoverageRuns));
}

TEST(Intervals, CoverPcSamplesThatMoveInStep) {
  std::mt19937 random(4);
  // A million samples in each batch, whose share wanders far more than a binomial one would.
  const auto batch = [&] {
    return std::pair{1e6 * std::normal_distribution(0.7, 0.03)(random), 1e6};
  };
  const auto estimate = [](const Hits& h, const Trials& t) {
    return Wilson().OfBatches(h, t, t.m);
  };
  EXPECT_NEAR(Coverage(0.7, 8, batch, estimate), 0.95, FourSigma(0.95, kCoverageRuns));
}

TEST(Intervals, OneBatchSaysNextToNothing) {
  const Share share = Wilson().OfBatches({7e5, 4.9e11, 7e11}, {1, 1e6, 1e12}, 1e6);
  EXPECT_DOUBLE_EQ(share.fraction, 0.7);
  EXPECT_GT(share.high - share.low, 0.8);
}

TEST(Intervals, AProductCoversWithBothErrors) {
  std::mt19937 random(5);
  int covered = 0;
  for (int run = 0; run < kCoverageRuns; ++run) {
    const Share product =
        Product(Wilson().OfInstants(std::binomial_distribution(500, 0.4)(random), 500),
                Wilson().OfInstants(std::binomial_distribution(200, 0.6)(random), 200));
    covered += product.low <= 0.24 && 0.24 <= product.high ? 1 : 0;
    ASSERT_FALSE(product.hits);
  }
  EXPECT_NEAR(static_cast<double>(covered) / kCoverageRuns, 0.95, FourSigma(0.95, kCoverageRuns));

  const Share unseen = Product(Wilson().OfInstants(0, 20), Wilson().OfInstants(10, 20));
  EXPECT_EQ(unseen.low, 0);
  EXPECT_NEAR(unseen.high, 0.1611 * 0.7007, 1e-4);
}

}  // namespace
}  // namespace stackpoll::test
