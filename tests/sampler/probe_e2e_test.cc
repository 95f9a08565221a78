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

  // A capture comes too late for the start of a life. The stops of `auto` lose less than a probe.
  void ExpectSharesOfBriefLives(int life_us, bool right) {
    constexpr int kSamples = 2000;
    const auto target = StartTarget({"cycles", "brief_lives"},
                                    {.environment = {"PERIOD_US=" + std::to_string(life_us)}});
    target->Signal(SIGUSR1);
    const Json report =
        Attach(*target, {"-n", std::to_string(kSamples), "-r", "1000"}, OnAKernelThatHangs());
    const std::vector<double> truth = FinishUnharmed(*target);
    for (std::size_t i = 0; i < kPhases.size(); ++i) {
      const Json& share = PhaseShare(report, i);
      const double chance = FourSigma(truth.at(i), kSamples);
      EXPECT_LT(share["low"].get<double>(), truth[i] + chance) << kPhases[i];
      EXPECT_GT(share["high"].get<double>(), truth[i] - chance) << kPhases[i];
      if (right) {
        EXPECT_NEAR(Fraction(share), truth[i], chance) << kPhases[i];
      }
    }
    // The main thread only waits for each of them, and their doubt is not its own.
    const Json& waits = MainGroup(report)["states"]["blocked"];
    EXPECT_LT(waits["high"].get<double>() - waits["low"].get<double>(), FourSigma(0.5, kSamples));
  }
};
INSTANTIATE_ON(Probes, Setting::kAuto, Setting::kPerf);

TEST_P(Probes, GiveIntervalsThatHoldForThreadsOfAMillisecond) {
  ExpectSharesOfBriefLives(1000, false);
}

TEST_P(Probes, GiveTheSharesOfThreadsOfTenMilliseconds) {
  ExpectSharesOfBriefLives(10'000, setting() == Setting::kAuto);
}

TEST_P(Probes, SampleRestlessThreadsOnAKernelThatHangs) {
  const auto target = StartTarget({"lives", "ping-pong"});
  const Json report = Attach(*target, {"-n", "500", "-r", "1000"}, OnAKernelThatHangs());
  EXPECT_EQ(report["samples"], 500);
  EXPECT_GT(FunctionShare(MainGroup(report), "PlaysPingPong"), 0.9);
  EXPECT_GT(FinishUnharmed(*target).at(0), 1000);
}

}  // namespace
}  // namespace stackpoll::test
