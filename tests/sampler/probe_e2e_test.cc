// Threads that live briefly or switch all the time, and the kernels that a one-shot timer hangs.
#include <csignal>

#include "tests/sampler/phases.h"
#include "tests/support/engines.h"

namespace stackpoll::test {
namespace {

class Probes : public OnEachEngine {
 protected:
  // ASan's runtime insists on being loaded first.
  static ChildOptions OnAKernelThatHangs() {
    return {.environment = {"LD_PRELOAD=" + Built("tests/libhanging_kernel.so"),
                            "ASAN_OPTIONS=verify_asan_link_order=0"}};
  }

  // No probe sees the start of a life, and no stream its end.
  void ExpectHonestyAboutBriefLives(int life_us) {
    constexpr int kSamples = 2000;
    const auto target = StartTarget({"cycles", "brief_lives"},
                                    {.environment = {"PERIOD_US=" + std::to_string(life_us)}});
    target->Signal(SIGUSR1);
    const Json report =
        Attach(*target, {"-n", std::to_string(kSamples), "-r", "1000"}, OnAKernelThatHangs());
    const std::vector<double> truth = FinishUnharmed(*target);
    EXPECT_GT(report["in_doubt"], kSamples / 100);
    EXPECT_THAT(WarningCodes(report), testing::Contains("late-samples"));
    for (std::size_t i = 0; i < kPhases.size(); ++i) {
      const Json& share = PhaseShare(report, i);
      const double chance = FourSigma(truth.at(i), kSamples);
      ExpectKnownFault("the start and the end of a brief thread are not sampled",
                       [&] { EXPECT_NEAR(Fraction(share), truth[i], chance) << kPhases[i]; });
      EXPECT_NEAR(Fraction(share), truth[i], kWorstKnownError) << kPhases[i];
      // The report must admit it.
      EXPECT_LT(share["low"].get<double>(), truth[i] + chance) << kPhases[i];
      EXPECT_GT(share["high"].get<double>(), truth[i] - chance) << kPhases[i];
    }
  }
};
INSTANTIATE_ON(Probes, Setting::kAuto, Setting::kPerf);

TEST_P(Probes, MarkBriefThreadsAsUncertain) { ExpectHonestyAboutBriefLives(1000); }

TEST_P(Probes, MarkThreadsThatExitUnderAStreamAsUncertain) { ExpectHonestyAboutBriefLives(10'000); }

TEST_P(Probes, SampleRestlessThreadsOnAKernelThatHangs) {
  const auto target = StartTarget({"lives", "ping-pong"});
  const Json report = Attach(*target, {"-n", "500", "-r", "1000"}, OnAKernelThatHangs());
  EXPECT_EQ(report["samples"], 500);
  EXPECT_GT(FunctionShare(MainGroup(report), "PlaysPingPong"), 0.9);
  EXPECT_GT(FinishUnharmed(*target).at(0), 1000);
}

}  // namespace
}  // namespace stackpoll::test
