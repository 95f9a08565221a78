// Threads and processes come and go: no hang, no crash, and no stranger's samples.
#include <linux/sched.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <random>
#include <thread>

#include "process/process.h"
#include "profile/reader.h"
#include "tests/support/engines.h"

namespace stackpoll::test {
namespace {

using namespace std::chrono_literals;

class Lifetimes : public OnEachEngine {
 protected:
  static void ExpectNoStranger(const Json& report) {
    for (const Json& group : report["groups"]) EXPECT_EQ(FunctionShare(group, "Stranger"), 0);
  }

  static double IncompleteShare(const Json& group) {
    return group["incomplete_stacks"].get<double>() / group["thread_samples"].get<double>();
  }
};
INSTANTIATE_ON_EACH_ENGINE_AND_AUTO(Lifetimes);

TEST_P(Lifetimes, AThreadInStateDHoldsNothingUp) {
  const auto target = StartTarget({"lives", "state-d"});
  const Json report = Attach(*target, {"-n", "300", "-r", "1000"});
  EXPECT_EQ(report["samples"], 300);
  const Json& stuck = Named(report["groups"], "name", "stuck");
  EXPECT_EQ(FunctionShare(stuck, "WaitInStateD"), 1);
  EXPECT_EQ(stuck["incomplete_stacks"], 0);
  FinishUnharmed(*target);
}

TEST_P(Lifetimes, ChildrenAreNeitherSampledNorHarmed) {
  const auto target = StartTarget({"lives", "forks"});
  const Json report = Attach(*target, {"--no-children", "-n", "2000", "-r", "2000"});
  ExpectNoStranger(report);
  EXPECT_EQ(report["groups"].size(), 1);
  // After a fork the stack's pages are copied on write, and the kernel cannot sample one meanwhile.
  EXPECT_EQ(MainGroup(report)["incomplete_stacks"], MainGroup(report)["cut_stacks"]);
  EXPECT_LE(IncompleteShare(MainGroup(report)), UsesPtrace() ? 0 : 0.01);
  EXPECT_GT(FunctionShare(MainGroup(report), "WaitInStateD"), 0.02);
  FinishUnharmed(*target);
}

TEST_P(Lifetimes, ThreadsComeAndGoByTheThousand) {
  const auto target = StartTarget({"lives", "churns"});
  const Json report = Attach(*target, {"-n", "1500", "-r", "1000"});
  EXPECT_EQ(report["samples"], 1500);
  EXPECT_EQ(MainGroup(report)["incomplete_stacks"], 0);
  EXPECT_GT(Named(report["groups"], "entry", "Work")["threads"], 100);
  EXPECT_GT(FinishUnharmed(*target).at(0), 1000);
}

TEST_P(Lifetimes, SamplingEndsThoughASweepOfTheThreadsOutlastsTheGaps) {
  const auto target = StartTarget({"lives", "churns-in-a-crowd"});
  const Json report = Attach(*target, {"-n", "600", "-r", "10000"});
  EXPECT_EQ(report["samples"], 600);
  EXPECT_GT(report["missed"], 0);
  FinishUnharmed(*target);
}

TEST_P(Lifetimes, SamplingEndsThoughTheChoresBetweenInstantsOutlastTheGaps) {
  const auto target = StartTarget({"lives", "churns-in-a-throng"});
  const Json report = Attach(*target, {"-n", "10", "-r", "10000"});
  EXPECT_EQ(report["samples"], 10);
  EXPECT_GT(report["late"].get<int>() + report["missed"].get<int>(), 0);
  FinishUnharmed(*target);
}

TEST_P(Lifetimes, TheLeaderMayBeAZombieOrBecomeOne) {
  for (const char* when : {"zombie-leader", "dying-leader"}) {
    const auto target = StartTarget({"lives", when});
    const Json report = Attach(*target, {"-n", "600", "-r", "1000"});
    const Json& heir = Named(report["groups"], "name", "heir");
    EXPECT_EQ(heir["samples"], 600) << when;
    EXPECT_EQ(heir["incomplete_stacks"], 0) << when;
    FinishUnharmed(*target);
  }
}

TEST_P(Lifetimes, AnyThreadMayExec) {
  const auto target = StartTarget({"lives", "execs"});
  const Json report = Attach(*target, {"-d", "1m", "-r", "2000"});
  EXPECT_EQ(target->Wait().status, 42);
  EXPECT_GT(report["duration_s"], 0.8);
  EXPECT_GT(FunctionShare(MainGroup(report), "Work"), 0.5);
}

TEST_P(Lifetimes, TheTargetMayDieAtAnyMoment) {
  std::mt19937 random(11);
  for (int i = 0; i < 30; ++i) {
    const auto target = StartTarget({"lives", i % 2 == 0 ? "churns" : "forks"});
    const auto profiler = StartStackpoll({target->pid_text(), "-q", "-d", "1m", "-r", "5000"});
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 50'000));
    target->Signal(SIGKILL);
    EXPECT_EQ(target->Wait(10s).status, 128 + SIGKILL);
    const Outcome outcome = profiler->Wait(20s);
    if (outcome.status == 0) {
      EXPECT_THAT(WarningCodes(ReportJson()), testing::Contains("target-exited"));
    } else {
      EXPECT_EQ(outcome.status, 1);
      EXPECT_THAT(outcome.err, testing::ContainsRegex("exit|no such process|still runs"));
    }
  }
}

TEST_P(Lifetimes, AStrangerWithTheSamePidIsNotSampled) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can choose a pid";
  const auto target = StartTarget({"lives", "churns"});
  const std::string program = Reachable("tests/lives");
  const std::optional<uid_t> user = InManner({}).user;
  const auto profiler = StartStackpoll({target->pid_text(), "-q", "-d", "1m", "-r", "100"});
  AwaitSamples(1);
  target->Signal(SIGKILL);
  target->Wait();

  const pid_t pid = target->pid();
  clone_args how{
      .exit_signal = SIGCHLD, .set_tid = reinterpret_cast<std::uintptr_t>(&pid), .set_tid_size = 1};
  const auto stranger = syscall(SYS_clone3, &how, sizeof how);
  if (stranger == 0 && (!user || syscall(SYS_setuid, *user) == 0)) {
    execl(program.c_str(), "lives", "stranger", nullptr);
  }
  if (stranger == 0) _exit(1);
  if (stranger < 0) GTEST_SKIP() << "this kernel or container does not let us choose a pid";
  EXPECT_EQ(profiler->Wait(20s).status, 0);
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
  const Json report = ReportJson();
  ExpectNoStranger(report);
  EXPECT_THAT(WarningCodes(report), testing::Contains("target-exited"));
}

TEST_P(Lifetimes, ThreadsThatSwitchAllTheTimeAreSampled) {
  const auto target = StartTarget({"lives", "ping-pong"});
  const Json report = Attach(*target, {"-n", "500", "-r", "1000"});
  EXPECT_EQ(MainGroup(report)["samples"], 500);
  EXPECT_LT(IncompleteShare(MainGroup(report)), 0.1);
  EXPECT_GT(FinishUnharmed(*target).at(0), 1000);
}

// A stream would have the kernel copy a stack at each of their switches.
TEST_P(Lifetimes, ThreadsThatYieldAllTheTimeKeepNoStream) {
  const auto target = StartTarget({"lives", "yields"});
  Attach(*target, {"-n", "300", "-r", "1000"});
  // Only a stream's samples are from another time than their instant, apart from the guesses that
  // follow a stall.
  const Profile profile = ReadProfile(Path("stackpoll.db"));
  const auto from_stream = [](const SampleRow& run) {
    return run.skidded && !run.uncertain && run.first_instant > 50;
  };
  EXPECT_LT(std::ranges::count_if(profile.samples, from_stream), 10);
  FinishUnharmed(*target);
}

TEST(Process, GivesNoticeOfItsExit) {
  const Child child({"/bin/sleep", "60"});
  const Process process(child.pid());
  const UniqueFd notice = process.OpenExitNotice();
  if (!notice && errno == ENOSYS) GTEST_SKIP() << "this kernel is older than 5.3";
  pollfd request{notice.get(), POLLIN, 0};
  EXPECT_EQ(poll(&request, 1, 0), 0);
  child.Signal(SIGKILL);
  EXPECT_EQ(poll(&request, 1, 10'000), 1);
  EXPECT_FALSE(process.OpenExitNotice());
}

}  // namespace
}  // namespace stackpoll::test
