// The loader really puts a library into a live process, and the borrowed thread loses nothing.
#include <sys/wait.h>

#include <csignal>
#include <random>
#include <thread>

#include "base/error.h"
#include "gpu/inject/loader.h"
#include "tests/support/end_to_end.h"

namespace stackpoll::test {
namespace {

using namespace std::chrono_literals;

class Loader : public EndToEnd {
 protected:
  static void Load(const Child& target, Duration limit = 20s) {
    const Process process(target.pid());
    AddressSpace space(process);
    LoadIntoProcess(process, space, Built("tests/libguest.so"), "VisitAgain", Clock::now() + limit);
  }

  // Loads the library, and then calls into it again and again.
  void ExpectCalls(const std::string& name, int visits) {
    const auto target = StartTarget({"fragile", name});
    std::string expected = "ready\n";
    for (int visit = 0; visit < visits; ++visit) {
      Load(*target);
      target->AwaitOutput(expected += visit == 0 ? "loaded\n" : "called\n");
    }
    const Outcome outcome = target->Terminate();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }

  void ExpectRefusal(const std::string& name) {
    const auto target = StartTarget({"fragile", name});
    ASSERT_TRUE(name == "under-loader-lock" ||
                Eventually([&] { return StateLetter(target->pid()) == 'S'; }));
    EXPECT_THAT([&] { Load(*target, 300ms); }, testing::ThrowsMessage<Error>(HasSubstr("safe")));
    const Outcome outcome = target->Terminate();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(outcome.out, "ready\n");
  }
};

TEST_F(Loader, ARunningThreadGetsAllItsStateBack) {
  if (!__builtin_cpu_supports("avx")) GTEST_SKIP() << "this processor has no AVX";
  ExpectCalls("keeps-its-state", 20);
}

TEST_F(Loader, AnInterruptedSleepIsNotCutShort) { ExpectCalls("sleeps", 5); }

TEST_F(Loader, ASleepDoesNotStartOver) {
  const auto target = StartTarget({"fragile", "sleeps-long"});
  std::this_thread::sleep_for(500ms);
  Load(*target);
  target->AwaitOutput("loaded");
  std::this_thread::sleep_for(900ms);
  const Outcome outcome = target->Terminate();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST_F(Loader, WaitsForAThreadToLeaveTheAllocator) { ExpectCalls("allocates", 5); }

TEST_F(Loader, LeavesAThreadThatHoldsTheLoadersLock) { ExpectRefusal("under-loader-lock"); }

TEST_F(Loader, LeavesAThreadWhoseCallWouldFail) { ExpectRefusal("never-woken"); }

TEST_F(Loader, LeavesAThreadWhoseStackCouldEndAnywhere) { ExpectRefusal("own-stack"); }

TEST_F(Loader, LeavesAThreadThatWaitsForASignal) { ExpectRefusal("waits-for-a-signal"); }

TEST_F(Loader, BorrowsAThreadOtherThanTheMainOne) { ExpectCalls("second-thread", 3); }

TEST_F(Loader, TheThreadRestoresItselfWhenTheProfilerIsKilled) {
  if (!__builtin_cpu_supports("avx")) GTEST_SKIP() << "this processor has no AVX";
  const auto target =
      StartTarget({"fragile", "keeps-its-state"}, {.environment = {"GUEST_LINGERS=1"}});
  const pid_t profiler = fork();
  if (profiler == 0) {
    Load(*target);
    static_cast<void>(raise(SIGKILL));
  }
  waitpid(profiler, nullptr, 0);
  target->AwaitOutput("loaded");
  const Outcome outcome = target->Terminate();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST_F(Loader, TheProfilerCanBeKilledInTheMiddleOfLoading) {
  if (!__builtin_cpu_supports("avx")) GTEST_SKIP() << "this processor has no AVX";
  std::mt19937 random(1);
  for (const char* name : {"keeps-its-state", "sleeps"}) {
    const auto target = StartTarget({"fragile", name});
    for (int death = 0; death < 40; ++death) {
      const pid_t profiler = fork();
      if (profiler == 0) {
        // The last one's helper may still have the thread.
        for (;;) {
          try {
            Load(*target);
          } catch (const Error&) {
            std::this_thread::yield();
          }
        }
      }
      std::this_thread::sleep_for(1us * (random() % 40'000));
      kill(profiler, SIGKILL);
      waitpid(profiler, nullptr, 0);
    }
    const Outcome outcome = target->Terminate();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, HasSubstr("called"));
  }
}

}  // namespace
}  // namespace stackpoll::test
