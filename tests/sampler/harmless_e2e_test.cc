// The target carries on as if nobody had looked.
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <random>
#include <thread>

#include "base/files/files.h"
#include "process/process.h"
#include "process/procfs.h"
#include "profile/reader.h"
#include "tests/support/engines.h"

namespace stackpoll::test {
namespace {

using namespace std::chrono_literals;

class Harmless : public OnEachEngine {
 protected:
  std::unique_ptr<Child> StartSampling(const Child& target, const char* rate) const {
    return StartStackpoll({target.pid_text(), "-q", "-d", "1m", "-r", rate});
  }

  static bool IsFree(const Child& target) {
    const Process process(target.pid());
    return std::ranges::all_of(process.ListThreads(), [&](pid_t tid) {
      const std::string status = process.ReadThreadFile(tid, "status");
      return StatusNumber(status, "TracerPid") == 0 &&
             StatusField(status, "State").find_first_of("tT") != 0;
    });
  }
};
INSTANTIATE_ON_EACH_ENGINE_AND_AUTO(Harmless);

TEST_P(Harmless, ABlockedThreadIsNeverWoken) {
  const auto target = StartTarget({"fragile", "never-woken"});
  ASSERT_TRUE(Eventually([&] { return StateLetter(target->pid()) == 'S'; }));
  const Json report = Attach(*target, {"-n", "300", "-r", "1000"});
  EXPECT_EQ(StateShare(MainGroup(report), "blocked"), 1);
  FinishUnharmed(*target);
}

TEST_P(Harmless, ACallThatBeginsJustBeforeAStopDoesNotFail) {
  const auto target = StartTarget({"calls", "short-waits"});
  Attach(*target, {"-n", "2000", "-r", "1000"});
  EXPECT_GT(FinishUnharmed(*target).at(0), 1000);
}

TEST_P(Harmless, TimeoutsExpireOnTime) {
  const auto target = StartTarget({"calls", "long-waits"});
  Attach(*target, {"-n", "1500", "-r", "1000"});
  EXPECT_THAT(FinishUnharmed(*target), testing::ElementsAre(testing::Ge(7 * 3), 0));
}

// Seven timeouts fit in, or fewer on a busy machine: the kernel counts only the time asleep. If
// stops began them anew, hardly one would end.
TEST_P(Harmless, TimeoutsExpireInAThreadThatIsWokenForNothing) {
  const auto target = StartTarget({"calls", "woken-waits"});
  Attach(*target, {"-d", "3", "-r", "1000"});
  EXPECT_GE(FinishUnharmed(*target).at(0), 4);
}

TEST_P(Harmless, WorkThatMakesNoCallIsNotTakenForTheWaitBeforeIt) {
  const auto target = StartTarget({"calls", "work-without-a-call"});
  const Json report = Attach(*target, {"-n", "1000", "-r", "1000"});
  const double waited = FinishUnharmed(*target).at(0);
  const Json& main = MainGroup(report);
  EXPECT_NEAR(StateShare(main, "blocked"), waited, FourSigma(waited, 1000));
}

TEST_P(Harmless, AnOldTransferDoesNotHideLaterWork) {
  const auto target = StartTarget({"calls", "one-transfer"});
  const Json report = Attach(*target, {"-n", "1000", "-d", "1"});
  EXPECT_LT(FunctionShare(MainGroup(report), "(anonymous namespace)::WriteOnce"),
            0.3 + FourSigma(0.3, 1000));
  FinishUnharmed(*target);
}

TEST_P(Harmless, EveryQueuedSignalArrives) {
  constexpr int kSignals = 10'000;
  const auto target = StartTarget({"fragile", "counts-signals"});
  const auto profiler = StartSampling(*target, "5000");
  AwaitSamples(1);
  for (int sent = 0; sent < kSignals; ++sent) {
    ASSERT_TRUE(Eventually([&] { return sigqueue(target->pid(), SIGRTMIN, {}) == 0; }));
    if (sent % 10 == 0) std::this_thread::sleep_for(100us);
  }
  EXPECT_EQ(profiler->Terminate().status, 0);
  EXPECT_THAT(FinishUnharmed(*target), testing::ElementsAre(kSignals));
}

TEST_P(Harmless, AStoppedJobStaysStopped) {
  const auto target = StartTarget({"shares", "three-to-one"});
  target->Signal(SIGSTOP);
  ASSERT_TRUE(Eventually([&] { return StateLetter(target->pid()) == 'T'; }));
  EXPECT_EQ(StateShare(MainGroup(Attach(*target, {"-n", "20"})), "blocked"), 1);
  EXPECT_EQ(StateLetter(target->pid()), 'T');
  target->Signal(SIGCONT);
  FinishUnharmed(*target);
}

TEST_P(Harmless, JobControlWorksDuringSampling) {
  const auto target = StartTarget({"shares", "three-to-one"});
  const auto profiler = StartSampling(*target, "5000");
  AwaitSamples(1);
  for (int i = 0; i < 100; ++i) {
    // This is how a shell hears of it.
    const auto told = [&](int what) {
      siginfo_t info{};
      return waitid(P_PID, static_cast<id_t>(target->pid()), &info, what | WNOHANG) == 0 &&
             info.si_pid != 0;
    };
    target->Signal(SIGSTOP);
    ASSERT_TRUE(Eventually([&] { return told(WSTOPPED); }, 5s));
    std::this_thread::sleep_for(2ms);
    ASSERT_TRUE(Eventually([&] { return StateLetter(target->pid()) == 'T'; }, 5s));
    target->Signal(SIGCONT);
    ASSERT_TRUE(Eventually([&] { return told(WCONTINUED); }, 5s));
    ASSERT_TRUE(Eventually([&] { return StateLetter(target->pid()) == 'R'; }, 5s));
    std::this_thread::sleep_for(2ms);
  }
  EXPECT_EQ(profiler->Terminate().status, 0);
  FinishUnharmed(*target);
}

class HarmlessEnd : public Harmless {};
INSTANTIATE_ON_EACH_ENGINE(HarmlessEnd);

// The target's seven threads go in and out of calls that fail if a stop is left unrepaired.
TEST_P(HarmlessEnd, TheProfilerCanBeEndedOrSuspendedAtAnyMoment) {
  const auto target = StartTarget({"calls", "short-waits"});
  std::mt19937 random(7);
  for (std::size_t i = 0; i < 200; ++i) {
    const int signal = std::array{SIGINT, SIGTERM, SIGHUP, SIGKILL, SIGTSTP}[i % 5];
    std::filesystem::remove(Path("stackpoll.db"));
    // In a group of its own, since an orphaned one is not suspended.
    const auto profiler = StartStackpoll({target->pid_text(), "-q", "-d", "1m", "-r", "10000"},
                                         {.before_exec = [] { setpgid(0, 0); }});
    // Most moments are while it samples, and the others while it starts.
    if (random() % 4 != 0)
      Eventually([&] { return std::filesystem::exists(Path("stackpoll.db")); });
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 15'000));
    profiler->Signal(signal);
    if (signal == SIGTSTP) {
      ASSERT_TRUE(Eventually([&] { return StateLetter(profiler->pid()) == 'T'; }));
      ASSERT_TRUE(IsFree(*target)) << "moment " << i;
      profiler->Signal(SIGCONT);
      std::this_thread::sleep_for(2ms);
      profiler->Signal(SIGKILL);
    }
    profiler->Wait();
    ASSERT_TRUE(Eventually([&] { return IsFree(*target); }, 3s)) << "moment " << i;
    ASSERT_NE(StateLetter(target->pid()), 'Z') << target->Wait().err << "at moment " << i;
  }
  FinishUnharmed(*target);
}

TEST_P(Harmless, AKilledProfilerLeavesAllButItsLastSeconds) {
  const auto target = StartTarget({"shares", "three-to-one"});
  const auto profiler = StartSampling(*target, "1000");
  AwaitSamples(1);
  std::this_thread::sleep_for(2500ms);
  profiler->Signal(SIGKILL);
  profiler->Wait();
  const Json report = ReportJson();
  EXPECT_GE(report["duration_s"], 1.0);
  EXPECT_THAT(WarningCodes(report), testing::Contains("unfinished"));
  FinishUnharmed(*target);
}

TEST_P(Harmless, AFullDiskLeavesWhatWasWritten) {
  const auto target = StartTarget({"shares", "three-to-one"});
  const auto profiler = StartStackpoll({target->pid_text(), "-q", "-d", "1m", "-r", "2000"});
  AwaitSamples(501);
  const std::string written = std::to_string(std::filesystem::file_size(Path("stackpoll.db")));
  Child limit({"/usr/bin/prlimit", "--pid", profiler->pid_text(), "--fsize=" + written},
              InManner({}));
  ASSERT_EQ(limit.Wait().status, 0);
  const Outcome outcome = profiler->Wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("cannot write"));
  EXPECT_GT(ReadProfile(Path("stackpoll.db")).instants.size(), 500);
  FinishUnharmed(*target);
}

}  // namespace
}  // namespace stackpoll::test
