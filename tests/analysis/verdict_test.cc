// The verdict says only what the intervals support, and stopping on precision keeps their coverage.
#include "analysis/verdict/verdict.h"

#include <fmt/format.h>

#include "analysis/stats/precision.h"
#include "tests/support/simulation.h"
#include "tests/support/sketching.h"

namespace stackpoll::test {
namespace {

class Judging : public Sketching {
 protected:
  void Spend(int count, std::string_view state, int line = 1) {
    for (int i = 0; i < count; ++i) {
      sketch_.Instant();
      sketch_.Sample(main_, At("f", line), state);
    }
  }
  Json BoundBy() { return Result()["verdict"]["bound_by"]; }
};

TEST_F(Judging, NamesACauseOnlyOnceItIsShownToTakeOverHalf) {
  Spend(45, state::kCpu);
  Spend(55, state::kBlocked);
  EXPECT_TRUE(BoundBy().is_null());
  Spend(50, state::kBlocked);
  EXPECT_EQ(BoundBy(), "blocking");
  Spend(200, state::kCpu);
  EXPECT_EQ(BoundBy(), "host");
  Spend(600, state::kCudaApi);
  EXPECT_EQ(BoundBy(), "launches");
  Spend(1500, state::kGpuWait);
  EXPECT_EQ(BoundBy(), "gpu");
}

TEST_F(Judging, TellsCopiesFromKernels) {
  Spend(140, state::kGpuWait);
  AddGpu({});
  Spend(60, state::kCpu);
  EXPECT_EQ(BoundBy(), "gpu");
  sketch_.rows().operations[0].kind = operation_kind::kCopy;
  EXPECT_EQ(BoundBy(), "copies");
}

TEST_F(Judging, ABusyHostBesideASaturatedGpuIsNotTheCause) {
  Spend(200, state::kCpu);
  AddGpu({});
  EXPECT_EQ(BoundBy(), "gpu");
  EXPECT_EQ(Result()["verdict"]["top_line"]["function"], "kernel");
  // Nor is it shown to be, if the GPU's time is unknown.
  sketch_.rows().activity.clear();
  sketch_.rows().gpus[0].known_until_ns = 0;
  EXPECT_TRUE(BoundBy().is_null());
}

TEST_F(Judging, IsAboutTheWorkersIfTheMainThreadOnlyWaitsForThem) {
  const Id worker = sketch_.Thread("worker");
  for (int i = 0; i < 100; ++i) {
    Spend(1, state::kBlocked);
    sketch_.Sample(worker, At("work", 2));
  }
  const Json verdict = Result()["verdict"];
  EXPECT_EQ(verdict["group"], "worker");
  EXPECT_EQ(verdict["bound_by"], "host");
  EXPECT_EQ(verdict["top_line"]["function"], "work");
  EXPECT_THAT(verdict["text"].dump(), Not(HasSubstr("as fast")));
}

TEST_F(Judging, GivesTheGainAndComparesTheTopLineWithOneApartFromIt) {
  const Id top = sketch_.Stack({Line("main", "a.c", 1), Line("f", "a.c", 10)});
  Repeat(1000, {top, top, top, At("main", 2), At("main", 3)});
  const Json verdict = Result()["verdict"];
  const Json& line = verdict["top_line"];
  EXPECT_EQ(line["line"], 10);
  EXPECT_DOUBLE_EQ(line["gain"]["times"].get<double>(), 2.5);
  EXPECT_DOUBLE_EQ(line["gain"]["high"].get<double>(),
                   1 / (1 - line["total"]["high"].get<double>()));
  EXPECT_EQ(verdict["rival"]["line"], 2);
  EXPECT_EQ(verdict["rival"]["told_apart"], true);
}

TEST_F(Judging, IsNotAboutAThreadThatOnlyWorkedBriefly) {
  const Id worker = sketch_.Thread("worker");
  for (int i = 0; i < 200; ++i) {
    Spend(1, state::kBlocked);
    if (i < 60) sketch_.Sample(worker, At("work", 2));
  }
  EXPECT_EQ(BoundBy(), "blocking");
}

TEST_F(Judging, PutsNoLimitOnTheGainForSeveralThreadsOrUnderAFilter) {
  std::mt19937 random(1);
  EXPECT_FALSE(Analyze(Simulate({3, 1}, 100, random, 4), {}).verdict.value().gain);
  Repeat(100, {At("f", 1), At("g", 2), At("h", 3)});
  EXPECT_FALSE(Result()["verdict"]["top_line"].is_null());
  EXPECT_TRUE(Result({}, {.ignore = {"f"}})["verdict"]["top_line"].is_null());
}

double HowOftenToldApart(const std::vector<double>& weights, Id instants, Id threads, int trials) {
  std::mt19937 random(3);
  double told = 0;
  for (int i = 0; i < trials; ++i) {
    const Report report = Analyze(Simulate(weights, instants, random, threads), {});
    told += report.verdict.value().lead.value().significant ? 1 : 0;
  }
  return told / trials;
}

TEST(Leaders, ThatAreEqualAreToldApartAtMostOnceInTwenty) {
  const int trials = IsStudy() ? 20'000 : 4000;
  for (const auto& [weights, threads] :
       {std::pair{std::vector{1.0, 1.0}, 1}, {{4, 4, 4, 1}, 1}, {{1, 1}, 8}}) {
    const double rate = HowOftenToldApart(weights, 200, threads, trials);
    EXPECT_LE(rate, 0.05 + FourSigma(0.05, trials));
    fmt::print("equal leaders, {} lines, {} threads: {:.1f}%\n", weights.size(), threads,
               100 * rate);
  }
}

TEST_F(Judging, TheSamplesThatItAsksForTellTheLeadersApartFourTimesInFive) {
  Spend(45, state::kCpu, 1);
  Spend(35, state::kCpu, 2);
  Spend(20, state::kCpu, 3);
  const Json rival = Result()["verdict"]["rival"];
  ASSERT_EQ(rival["told_apart"], false);
  const int trials = 500;
  EXPECT_NEAR(HowOftenToldApart({45, 35, 20}, rival["samples_needed"], 1, trials), 0.8,
              FourSigma(0.8, trials));
}

TEST_F(Judging, PrecisionWaitsForEnoughBatchesOfPcSamples) {
  Spend(2000, state::kGpuWait);
  const Id kernel = AddGpu(std::vector<std::int64_t>(200, 1000));
  for (Id batch = 0; batch < 200; ++batch) {
    if (batch == 10 || batch == 199) {
      const Analysis analysis(sketch_.Finish(), {});
      EXPECT_EQ(IsPrecise(analysis.report(), analysis.estimator(), 0.03), batch == 199);
      EXPECT_EQ(WidestMargin(analysis.report()) <= 0.03, batch == 199);
    }
    sketch_.rows().pc_samples.push_back({batch, kernel, At("kernel", 5), "wait", 100});
  }
}

// One line alone decides when to stop, which is the worst case, and is looked at all the time.
TEST(Precision, StoppingOnItKeepsTheCoverage) {
  // The floor, 94.0%, is kept in a study too: with whole counts, Wilson's coverage swings by half a
  // point around 95%.
  constexpr int kTrials = 8000;
  const int trials = IsStudy() ? 20'000 : kTrials;
  const Estimator estimator(0.95, IntervalMethod::kWilson);
  std::mt19937 random(5);
  for (const auto& [margin, step] : {std::pair{0.05, 5}, {0.01, 100}}) {
    for (const double truth : {0.002, 0.01, 0.03, 0.1, 0.25, 0.5}) {
      std::binomial_distribution<std::int64_t> draw(step, truth);
      double covered = 0;
      for (int i = 0; i < trials; ++i) {
        Share share;
        for (std::int64_t hits = 0, n = 0; !IsPrecise(share, estimator, margin);) {
          share = estimator.OfInstants(hits += draw(random), n += step);
        }
        ASSERT_LE(std::max(share.high - share.fraction, share.fraction - share.low), margin);
        covered += share.low <= truth && truth <= share.high ? 1 : 0;
      }
      EXPECT_GE(covered / trials, 0.95 - FourSigma(0.95, kTrials)) << margin << " " << truth;
      fmt::print("precision {}, share {}: {:.1f}%\n", margin, truth, 100 * covered / trials);
    }
  }
}

}  // namespace
}  // namespace stackpoll::test
