// Known shares, recovered by attaching to real processes.
#include <csignal>

#include "tests/support/engines.h"

namespace stackpoll::test {
namespace {

constexpr const char* kShares = "tests/targets/shares.cc";

class Sampling : public OnEachEngine {
 protected:
  // A fixed window holds a whole number of the target's periods, in which its shares are exact.
  Json Sample(const Words& target, int samples) const {
    return Attach(*StartTarget(target),
                  {"-n", std::to_string(samples), "-d", std::to_string(samples) + "ms"});
  }
};
INSTANTIATE_ON_EACH_ENGINE(Sampling);

// Which row a sample counts for does not depend on the user's rights, though its timing does.
using Attribution = Sampling;
INSTANTIATE_ON(Attribution, Setting::kPerf, Setting::kPtrace);

// The same program with and without frame pointers.
constexpr std::array kBuilds = {"shares", "shares_frame_pointers"};

TEST_P(Attribution, RecoversAThreeToOneSplit) {
  for (const char* build : kBuilds) {
    const Json report = Sample({build, "three-to-one"}, 2000);
    const Json& main = MainGroup(report);
    ASSERT_EQ(report["samples"], 2000);
    EXPECT_EQ(main["incomplete_stacks"], 0);
    EXPECT_NEAR(FunctionShare(main, "Heavy("), 0.75, FourSigma(0.75, 2000));
    // A return address is on the line after its call, and must not be charged there.
    EXPECT_NEAR(LineShare(main["lines"], kShares, "Three quarters"), 0.75, FourSigma(0.75, 2000));
    EXPECT_NEAR(LineShare(main["lines"], kShares, "One quarter"), 0.25, FourSigma(0.25, 2000));
    EXPECT_EQ(LineShare(main["lines"], kShares, "Three quarters", "self"), 0);
    EXPECT_EQ(main["states"]["cpu"]["n"], 2000);
  }
}

TEST_P(Sampling, UnwindsABlockedThreadToItsStart) {
  for (const char* build : kBuilds) {
    const auto target = StartTarget({build, "blocked"});
    ASSERT_TRUE(Eventually([&] { return StateLetter(target->pid()) == 'S'; }));
    const Json report = Attach(*target, {"-n", "20"});
    const Json& main = MainGroup(report);
    EXPECT_EQ(main["incomplete_stacks"], 0);
    EXPECT_EQ(StateShare(main, "blocked"), 1);
    EXPECT_EQ(FunctionShare(main, "_start"), 1);
    EXPECT_EQ(LineShare(main["lines"], kShares, "// The blocking call", "self"), 1);
    EXPECT_EQ(LineShare(main["lines"], kShares, "Above the blocking call"), 1);
  }
}

TEST_P(Sampling, UnwindsThroughTheVdso) {
  for (const char* build : kBuilds) {
    const Json report = Sample({build, "vdso"}, 500);
    const Json& main = MainGroup(report);
    EXPECT_EQ(main["incomplete_stacks"], 0);
    EXPECT_EQ(FunctionShare(main, "ReadTheClock"), 1);
    EXPECT_GT(Fraction(Named(main["functions"], "module", "[vdso]")["total"]), 0);
  }
}

TEST_P(Sampling, NeverTakesItsOwnStopForBlocking) {
  const Json report = Attach(*StartTarget({"shares", "vdso"}), {"-n", "10000", "-r", "10000"});
  EXPECT_EQ(StateShare(MainGroup(report), "blocked"), 0);
}

TEST_P(Sampling, SeesTimeAsleep) {
  // Without -n, which would make up for missed instants past the end of the last whole period.
  const Json report = Attach(*StartTarget({"shares", "half-asleep"}), {"-d", "2s", "-r", "1000"});
  const Json& main = MainGroup(report);
  EXPECT_NEAR(StateShare(main, "blocked"), 0.5, FourSigma(0.5, 2000));
  EXPECT_NEAR(LineShare(main["lines"], kShares, "The nap", "self"), 0.5, FourSigma(0.5, 2000));
  EXPECT_DOUBLE_EQ(StateShare(main, "blocked") + AwakeShare(main), 1);
}

TEST_P(Sampling, SeesTimeInsideLongSystemCalls) {
  const auto target = StartTarget({"shares", "long-system-calls"});
  const Json report = Attach(*target, {"-n", "2000", "-r", "1000"});
  const double truth = std::stod(target->Terminate().out.substr(sizeof "ready"));
  EXPECT_NEAR(FunctionShare(MainGroup(report), "InKernel("), truth, FourSigma(truth, 2000));
}

TEST_P(Attribution, SplitsAnInlinedFunctionBetweenItsCallSites) {
  const Json report = Sample({"shares", "two-call-sites"}, 2000);
  const Json& lines = MainGroup(report)["lines"];
  EXPECT_NEAR(LineShare(lines, kShares, "Four fifths"), 0.8, FourSigma(0.8, 2000));
  EXPECT_NEAR(LineShare(lines, kShares, "One fifth"), 0.2, FourSigma(0.2, 2000));
  EXPECT_EQ(Named(lines, "function", "Inlined")["line"], LineWith(kShares, "In the inlined"));
}

TEST_P(Sampling, CountsARecursiveLineOncePerStack) {
  const Json report = Sample({"shares", "recursion"}, 200);
  EXPECT_EQ(MainGroup(report)["incomplete_stacks"], 0);
  EXPECT_EQ(LineShare(MainGroup(report)["lines"], kShares, "The recursion"), 1);
}

TEST_P(Attribution, GroupsThreadsAndFoldsIdleOnes) {
  const Json report = Sample({"shares", "pool"}, 2000);
  const Json& workers = Named(report["groups"], "name", "worker");
  EXPECT_EQ(workers["name"], "worker");
  EXPECT_EQ(workers["threads"], 4);
  EXPECT_EQ(workers["thread_samples"], 8000);
  EXPECT_EQ(workers["idle"], false);
  EXPECT_NEAR(FunctionShare(workers, "Heavy("), 0.5 / 4, FourSigma(0.5, 2000) / 4);
  EXPECT_EQ(workers["states"]["cpu"]["n"], 2000);
  EXPECT_EQ(Named(report["groups"], "name", "sleeper")["idle"], true);
  EXPECT_EQ(MainGroup(report)["idle"], false);
  EXPECT_THAT(Stackpoll({"report"}).out, HasSubstr("2 idle threads not shown"));
  EXPECT_THAT(Stackpoll({"report", "--idle"}).out, HasSubstr("sleeper, 2 threads, idle"));
}

TEST_P(Sampling, FollowsThreadsThatStartAfterTheAttach) {
  const Json report = Sample({"shares", "new-threads"}, 1000);
  const Json& group = Named(report["groups"], "entry", "ShortLived");
  EXPECT_GT(group["threads"], 20);
  EXPECT_GT(group["samples"], 800);
}

TEST_P(Sampling, NamesALibraryThatIsLoadedMeanwhile) {
  const auto target = StartTarget({"shares", "loads-library"},
                                  {.environment = {"PLUGIN=" + Reachable("tests/libplugin.so")}});
  const auto profiler = StartStackpoll({target->pid_text(), "-q", "-n", "3000", "-r", "1000"});
  AwaitSamples(1);
  target->Signal(SIGUSR1);
  ASSERT_EQ(profiler->Wait().status, 0);
  const Json report = ReportJson();
  EXPECT_GT(LineShare(MainGroup(report)["lines"], "tests/targets/plugin.cc", "plugin's loop"), 0.1);
  EXPECT_THAT(WarningCodes(report), Not(testing::Contains("incomplete-stacks")));
}

TEST_P(Attribution, FallsBackToFunctionsAndThenToOffsets) {
  const Json named = Sample({"shares_no_lines", "three-to-one"}, 1000);
  const Json& heavy = Named(MainGroup(named)["lines"], "function", "Heavy(");
  EXPECT_TRUE(heavy["file"].is_null() && heavy["line"].is_null());
  EXPECT_NEAR(Fraction(heavy["total"]), 0.75, FourSigma(0.75, 1000));
  EXPECT_THAT(WarningCodes(named), testing::Contains("no-line-info"));

  const Json stripped = Sample({"shares_stripped", "three-to-one"}, 200);
  EXPECT_EQ(MainGroup(stripped)["incomplete_stacks"], 0);
  EXPECT_THAT(Stackpoll({"report"}).out, HasSubstr("shares_stripped+0x"));
}

}  // namespace
}  // namespace stackpoll::test
