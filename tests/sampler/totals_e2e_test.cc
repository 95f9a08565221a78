// States agree with the kernel's own totals, and idle threads do not get in the way.
#include <csignal>

#include "process/process.h"
#include "process/procfs.h"
#include "tests/sampler/phases.h"
#include "tests/support/cores.h"
#include "tests/support/engines.h"

namespace stackpoll::test {
namespace {

constexpr int kSamplesOfTotals = 2000;

class Totals : public OnEachEngine {
 protected:
  struct Shares {
    double on_core = 0;
    double queued = 0;
  };

  // Returns the main thread's shares by the kernel's count, over the time that it is sampled.
  Shares Sample(const Child& target, const ChildOptions& options = {}) {
    const auto read = [&] {
      return ParseSchedstat(Process(target.pid()).ReadThreadFile(target.pid(), "schedstat"))
          .value();
    };
    const auto profiler = StartStackpoll(
        {target.pid_text(), "-q", "-n", std::to_string(kSamplesOfTotals), "-r", "500"}, options);
    Eventually([&] { return std::filesystem::exists(Path("stackpoll.db")); });
    target.Signal(SIGUSR1);
    const Time start = Clock::now();
    const SchedulerCounts before = read();
    EXPECT_EQ(profiler->Wait().status, 0);
    const SchedulerCounts after = read();
    const double seconds = Seconds(Clock::now() - start);
    return {Seconds(after.cpu_time - before.cpu_time) / seconds,
            Seconds(after.queued - before.queued) / seconds};
  }

  static void ExpectStates(const Json& group, const Shares& truth) {
    EXPECT_NEAR(StateShare(group, "cpu"), truth.on_core, FourSigma(0.5, kSamplesOfTotals));
    EXPECT_NEAR(RunnableShare(group), truth.queued, FourSigma(0.5, kSamplesOfTotals));
  }
};
INSTANTIATE_ON(Totals, Setting::kAuto, Setting::kUnprivileged);

TEST_P(Totals, GiveTheStatesOfAServerThatSleepsForMicroseconds) {
  const auto target = StartTarget({"cycles", "server"});
  const Shares truth = Sample(*target);
  const Json report = ReportJson();
  ExpectStates(MainGroup(report), truth);
  const double serves = FinishUnharmed(*target).at(1);
  EXPECT_LT(PhaseShare(report, 1)["low"].get<double>(),
            serves + FourSigma(serves, kSamplesOfTotals));
  EXPECT_GT(PhaseShare(report, 1)["high"].get<double>(),
            serves - FourSigma(serves, kSamplesOfTotals));
}

TEST_P(Totals, LeaveIntervalsThatHoldTheWorkAroundQuickSleeps) {
  const auto target = StartTarget({"cycles", "quick_sleeps"});
  Sample(*target);
  const std::vector<double> truth = FinishUnharmed(*target);
  const Json report = ReportJson();
  for (std::size_t i = 0; i < kPhases.size(); ++i)
    ExpectToHold(PhaseShare(report, i), truth.at(i), kSamplesOfTotals);
}

TEST_P(Totals, ShowAThreadThatLacksACore) {
  const ChildOptions on_one_core{
      .before_exec = [core = AllowedCores().front()] { BindTo({core}); }};
  std::vector<std::unique_ptr<Child>> crowd(5);
  for (auto& member : crowd) member = StartTarget({"cycles", "quick_calls"}, on_one_core);
  const Shares truth = Sample(*crowd.front());
  ASSERT_GT(truth.queued, 0.7);
  const Json report = ReportJson();
  ExpectStates(MainGroup(report), truth);
  EXPECT_EQ(report["verdict"]["bound_by"], "cores");
}

class Crowds : public OnEachEngine {};
INSTANTIATE_ON(Crowds, Setting::kAuto, Setting::kUnprivileged);

TEST_P(Crowds, OfIdleThreadsLeaveTheBusyOnesIntervalsNarrow) {
  constexpr int kFew = 400;
  const auto target = StartTarget({"cycles", "among_idle_threads"});
  target->Signal(SIGUSR1);
  const Json report = Attach(*target, {"-n", std::to_string(kFew)});
  const double truth = FinishUnharmed(*target).at(1);
  const Json& share = PhaseShare(report, 1);
  EXPECT_NEAR(Fraction(share), truth, FourSigma(truth, kFew));
  // Alone, it would be as wide as four standard deviations.
  EXPECT_LT(share["high"].get<double>() - share["low"].get<double>(), 2 * FourSigma(truth, kFew));
  const Json& idle = Named(report["groups"], "name", "idle");
  EXPECT_EQ(idle["threads"], 3000);
  EXPECT_EQ(idle["thread_samples"], 3000 * kFew);
}

}  // namespace

}  // namespace stackpoll::test
