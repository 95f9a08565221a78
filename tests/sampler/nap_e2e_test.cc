// With no idle core the perf engine lets instants gather, and must lose nothing by it.
#include <sys/resource.h>

#include <csignal>
#include <sstream>
#include <thread>

#include "process/procfs.h"
#include "sampler/engines.h"
#include "sampler/sampler.h"
#include "tests/support/cores.h"
#include "tests/support/engines.h"

namespace stackpoll::test {
namespace {

using namespace std::chrono_literals;

// At this rate a sleep lasts 50 ms, and one in 20,000 stretches of 33 ms has no instant.
constexpr double kNapRateHz = 300;

class Naps : public WithSetting {
 protected:
  struct Surprise {
    Time set_off;
    Time began;
    Time ended;
  };

  void SetUp() override {
    if (const auto lack = Use(Setting::kAuto)) GTEST_SKIP() << *lack;
    if (geteuid() != 0) GTEST_SKIP() << "needs real-time priority and large rings";
    BindTo({cores_.front()});
  }
  void TearDown() override {
    BindTo(cores_);
    setrlimit(RLIMIT_NOFILE, &files_);
  }

  void LimitFiles(rlim_t most) const {
    const rlimit fewer{most, files_.rlim_max};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &fewer), 0);
  }

  void StartSampling(const std::string& surprise) {
    target_ = StartTarget({"surprises", surprise},
                          {.environment = {"PLUGIN=" + Built("tests/libplugin.so")}});
    job_ = std::make_unique<Job>(std::vector{target_->pid()}, DebugSearch{}, true);
    sampler_ = std::make_unique<Sampler>(*job_, MakeEngine(EngineChoice::kPerf, *job_, kNapRateHz));
    sampler_->Start({.rate_hz = kNapRateHz}, Clock::now(),
                    [this](InstantSample instant) { instants_.push_back(std::move(instant)); });
  }

  void StartNapping(const std::string& surprise) {
    StartSampling(surprise);
    ASSERT_TRUE(Eventually([this] { return sampler_->progress().napping; }));
    std::this_thread::sleep_for(300ms);  // The first sleeps are short.
  }

  void SetOff() const { target_->Signal(SIGUSR1); }

  Surprise SampleThrough(const std::string& surprise, Duration time = 250ms) {
    StartNapping(surprise);
    SetOff();
    std::this_thread::sleep_for(time);
    std::istringstream told(target_->AwaitOutput("done").substr(std::size("ready")));
    std::array<std::int64_t, 3> ns{};
    told >> ns[0] >> ns[1] >> ns[2];
    Finish();
    return {FromMonotonicNs(ns[0]), FromMonotonicNs(ns[1]), FromMonotonicNs(ns[2])};
  }

  void Finish() {
    sampler_->Stop();
    sampler_->Join();
  }

  std::vector<InstantSample> Between(Time from, Time until) const {
    std::vector<InstantSample> found = instants_;
    std::erase_if(found, [&](const InstantSample& i) { return i.time < from || i.time > until; });
    return found;
  }

  // A look may come up to kMaxLateness after its instant.
  void ExpectAnotherToRunOnlyIn(const Surprise& surprise) const {
    const auto another_runs = [this](const InstantSample& instant) {
      return std::ranges::any_of(instant.threads, [this](const ThreadSample& thread) {
        return thread.thread.tid != target_->pid() && !thread.blocked;
      });
    };
    const auto before = Between(surprise.set_off - 200ms, surprise.set_off - kMaxLateness);
    const auto during = Between(surprise.began, surprise.ended - kMaxLateness);
    EXPECT_THAT(before, testing::AllOf(Not(testing::IsEmpty()),
                                       testing::Each(Not(testing::Truly(another_runs)))));
    EXPECT_THAT(during, testing::AllOf(Not(testing::IsEmpty()),
                                       testing::Each(testing::Truly(another_runs))));
  }

  // Returns late in a sleep, when its instants are still to be served.
  static Time AwaitEndOfSleep() {
    std::this_thread::sleep_until(NextMultiple(Clock::now(), 50ms) + 45ms);
    return Clock::now();
  }

  double WakeUpsPerInstant() const {
    const Process capture(ChildrenNamed(getpid(), "sp-capture").at(0));
    const auto wake_ups = [&] {
      const std::string counts = capture.ReadThreadFile(capture.pid(), "schedstat");
      return static_cast<double>(ParseSchedstat(counts).value_or(SchedulerCounts{}).runs);
    };
    const double before = wake_ups();
    const std::uint64_t taken = sampler_->progress().taken;
    std::this_thread::sleep_for(1s);
    return (wake_ups() - before) / static_cast<double>(sampler_->progress().taken - taken);
  }

  Sampler& sampler() { return *sampler_; }

 private:
  static rlimit FileLimit() {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    return files;
  }

  const rlimit files_ = FileLimit();
  const std::vector<unsigned> cores_ = AllowedCores();
  std::unique_ptr<Child> target_;
  std::unique_ptr<Job> job_;
  std::vector<InstantSample> instants_;
  std::unique_ptr<Sampler> sampler_;
};

TEST_F(Naps, ServeManyInstantsForEachWakeUpUntilTheyAreForbidden) {
  StartNapping("exit");
  EXPECT_LT(WakeUpsPerInstant(), 0.5);
  sampler().ForbidNaps();
  ASSERT_TRUE(Eventually([this] { return !sampler().progress().napping; }));
  EXPECT_GT(WakeUpsPerInstant(), 0.5);
}

TEST_F(Naps, AreNotTakenWhereTheirTimersWouldUseUpOurFiles) {
  LimitFiles(128);
  StartSampling("exit");
  std::this_thread::sleep_for(1s);
  EXPECT_GT(WakeUpsPerInstant(), 0.5);
}

TEST_F(Naps, RunningOutOfFilesIsNotTakenForAnExit) {
  const Process self(getpid());
  LimitFiles(0);
  EXPECT_EQ(self.LiveThread(), getpid());
}

// The sleeper gets a feed when it wakes, and that is closed 5 s later. Until then a sleep lasts for
// about three instants, and afterwards for fifteen.
TEST_F(Naps, GrowLongAgainAfterASleeperHasWoken) {
  StartNapping("sleeper");
  SetOff();
  std::this_thread::sleep_for(6500ms);
  EXPECT_LT(WakeUpsPerInstant(), 0.2);
}

TEST_F(Naps, EndWhenASleeperWakes) { ExpectAnotherToRunOnlyIn(SampleThrough("sleeper")); }

TEST_F(Naps, EndWhenAThreadStarts) { ExpectAnotherToRunOnlyIn(SampleThrough("thread")); }

TEST_F(Naps, EndWhenAChildStarts) { ExpectAnotherToRunOnlyIn(SampleThrough("child")); }

TEST_F(Naps, EndWhenAThreadIsRenamed) {
  const Surprise surprise = SampleThrough("rename");
  const auto has_new_name = [](const InstantSample& instant) {
    return std::ranges::any_of(instant.threads,
                               [](const ThreadSample& t) { return t.thread.name == "renamed"; });
  };
  EXPECT_THAT(Between(surprise.began, Time::max()),
              testing::Contains(testing::Truly(has_new_name)));
}

// The rest of such a stack is read at the instant, which fails only if the thread wakes just then.
TEST_F(Naps, DoNotCutTheDeepStackOfAThreadThatSleepsBriefly) {
  const Surprise surprise = SampleThrough("deep", 2s);
  double asleep = 0;
  double whole = 0;
  for (const InstantSample& instant : Between(surprise.ended + 500ms, Time::max())) {
    const ThreadSample& main = *std::ranges::min_element(
        instant.threads, {}, [](const ThreadSample& t) { return t.thread.serial; });
    asleep += main.blocked ? 1 : 0;
    whole += main.blocked && main.stack->complete ? 1 : 0;
  }
  EXPECT_GT(whole, 0.9 * asleep);
}

TEST_F(Naps, DoNotLetSwitchesFillTheRing) {
  const Surprise surprise = SampleThrough("switches");
  EXPECT_THAT(Between(surprise.began + 12ms, surprise.ended), Not(testing::IsEmpty()));
}

TEST_F(Naps, NameALibraryThatComesAndGoesWithinASleep) {
  const Surprise surprise = SampleThrough("library");
  const auto is_plugin = [](const CodeLocation& frame) {
    return frame.module != nullptr && frame.module->path().ends_with("/libplugin.so");
  };
  const auto is_in_plugin = [&](const InstantSample& instant) {
    return std::ranges::any_of(instant.threads, [&](const ThreadSample& t) {
      return t.stack->complete && std::ranges::any_of(t.stack->frames, is_plugin);
    });
  };
  EXPECT_THAT(Between(surprise.began, surprise.ended),
              testing::Contains(testing::Truly(is_in_plugin)));
}

bool HasTwoWholeStacks(const InstantSample& instant) {
  return instant.threads.size() == 2 && instant.threads[0].stack->complete &&
         instant.threads[1].stack->complete;
}

TEST_F(Naps, KeepTheStacksFromBeforeAnExit) {
  const Surprise surprise = SampleThrough("exit");
  EXPECT_THAT(Between(surprise.began, surprise.ended),
              testing::Contains(testing::Truly(HasTwoWholeStacks)));
}

TEST_F(Naps, KeepTheStacksFromBothSidesOfAnExec) {
  const Surprise surprise = SampleThrough("exec", 400ms);
  EXPECT_THAT(Between(surprise.began, surprise.ended),
              testing::Contains(testing::Truly(HasTwoWholeStacks)));
  EXPECT_THAT(Between(surprise.ended + 20ms, Time::max()),
              testing::Contains(testing::Truly(HasTwoWholeStacks)));
}

TEST_F(Naps, KeepTheInstantsFromBeforeAPauseAndAStop) {
  StartNapping("exit");
  const Time paused = AwaitEndOfSleep();
  sampler().Pause();
  sampler().AwaitRest();
  const Time resting = Clock::now();
  std::this_thread::sleep_for(100ms);
  const Time resumed = Clock::now();
  sampler().Resume();
  ASSERT_TRUE(Eventually([this] { return sampler().progress().napping; }));
  std::this_thread::sleep_for(300ms);
  const Time stopped = AwaitEndOfSleep();
  Finish();
  EXPECT_THAT(Between(paused - 40ms, paused), Not(testing::IsEmpty()));
  EXPECT_THAT(Between(resting, resumed), testing::IsEmpty());
  EXPECT_THAT(Between(stopped - 40ms, stopped), Not(testing::IsEmpty()));
}

}  // namespace
}  // namespace stackpoll::test
