// The target carries on as if nobody had looked.
#include <csignal>
#include <thread>

#include "tests/support/end_to_end.h"

namespace stackpoll::test {
namespace {

using namespace std::chrono_literals;

class Harmless : public EndToEnd {
 protected:
  static void ExpectUnharmed(Child& target) {
    const Outcome outcome = target.Terminate();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }
};

TEST_F(Harmless, ABlockedThreadIsNeverWoken) {
  const auto target = StartTarget({"fragile", "never-woken"});
  ASSERT_TRUE(Eventually([&] { return StateLetter(target->pid()) == 'S'; }));
  const Json report = Attach(*target, {"-n", "500", "-r", "1000"});
  EXPECT_EQ(StateShare(MainGroup(report), "blocked"), 1);
  ExpectUnharmed(*target);
}

TEST_F(Harmless, ACallThatBeginsJustBeforeAStopDoesNotFail) {
  const auto target = StartTarget({"fragile", "works-and-waits"});
  Attach(*target, {"-n", "10000", "-r", "5000"});
  ExpectUnharmed(*target);
}

TEST_F(Harmless, EveryQueuedSignalArrives) {
  constexpr int kSignals = 10'000;
  const auto target = StartTarget({"fragile", "counts-signals"});
  const auto profiler = StartStackpoll({target->pid_text(), "-q", "-d", "1m", "-r", "5000"});
  AwaitSamples(1);
  for (int sent = 0; sent < kSignals; ++sent) {
    ASSERT_TRUE(Eventually([&] { return sigqueue(target->pid(), SIGRTMIN, {}) == 0; }));
    if (sent % 10 == 0) std::this_thread::sleep_for(100us);
  }
  EXPECT_EQ(profiler->Terminate().status, 0);
  EXPECT_THAT(target->Terminate().out, HasSubstr(std::to_string(kSignals) + " signals"));
}

TEST_F(Harmless, AStoppedJobStaysStopped) {
  const auto target = StartTarget({"shares", "three-to-one"});
  target->Signal(SIGSTOP);
  ASSERT_TRUE(Eventually([&] { return StateLetter(target->pid()) == 'T'; }));
  EXPECT_EQ(StateShare(MainGroup(Attach(*target, {"-n", "50"})), "blocked"), 1);
  EXPECT_EQ(StateLetter(target->pid()), 'T');
  target->Signal(SIGCONT);
  ExpectUnharmed(*target);
}

TEST_F(Harmless, SuspendingTheProfilerNeverHoldsTheTarget) {
  const auto target = StartTarget({"fragile", "counts-signals"});
  const auto profiler = StartStackpoll({target->pid_text(), "-q", "-d", "1m", "-r", "10000"});
  AwaitSamples(1);
  for (int i = 0; i < 30; ++i) {
    profiler->Signal(SIGTSTP);
    ASSERT_TRUE(Eventually([&] { return StateLetter(profiler->pid()) == 'T'; }));
    ASSERT_EQ(StateLetter(target->pid()), 'R');
    profiler->Signal(SIGCONT);
    std::this_thread::sleep_for(10ms);
  }
  EXPECT_EQ(profiler->Terminate().status, 0);
  ExpectUnharmed(*target);
}

TEST_F(Harmless, AKilledProfilerLeavesTheTargetRunningAndAReadableProfile) {
  const auto target = StartTarget({"shares", "three-to-one"});
  const auto profiler = StartStackpoll({target->pid_text(), "-q", "-d", "1m", "-r", "5000"});
  AwaitSamples(1000);
  profiler->Signal(SIGKILL);
  profiler->Wait();
  const Json report = ReportJson();
  EXPECT_GE(report["samples"], 1000);
  EXPECT_THAT(WarningCodes(report), testing::Contains("unfinished"));
  ExpectUnharmed(*target);
}

}  // namespace
}  // namespace stackpoll::test
