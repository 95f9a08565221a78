// Which cores stackpoll uses when a launcher has bound it to its rank's.
#include <fmt/format.h>
#include <sched.h>

#include <thread>

#include "base/files/files.h"
#include "process/process.h"
#include "process/procfs.h"
#include "sampler/idle_core.h"
#include "tests/support/cores.h"
#include "tests/support/engines.h"

namespace stackpoll::test {
namespace {

using namespace std::chrono_literals;

std::string CoresIn(const std::string& status_path) {
  return std::string{StatusField(ReadFile(status_path).value_or(""), "Cpus_allowed_list")};
}

std::string CoresOf(pid_t tid) { return CoresIn(fmt::format("/proc/{}/status", tid)); }

unsigned RanksCore() { return AllowedCores().back(); }

ChildOptions AsABoundRank() {
  return {.environment = {"PMI_RANK=1", "PMI_SIZE=2"},
          .before_exec = [core = RanksCore()] { BindTo({core}); }};
}

bool HasIdleCore() {
  IdleCoreSeeker seeker;
  seeker.Seek(Clock::now(), false);
  std::this_thread::sleep_for(500ms);
  seeker.Seek(Clock::now(), false);
  return !seeker.all_busy();
}

using RankCores = EndToEnd;

TEST_F(RankCores, AreKeptByTheCommandAndLeftByTheSampler) {
  const Outcome outcome = Stackpoll(
      {"record", "--", "/bin/sh", "-c", "cp /proc/$PPID/status ours; cp /proc/$$/status theirs"},
      AsABoundRank());
  ASSERT_EQ(outcome.status, 0);
  EXPECT_EQ(CoresIn(Path("theirs")), std::to_string(RanksCore()));
  EXPECT_EQ(CoresIn(Path("ours")), CoresOf(getpid()));
}

class BusyRank : public WithSetting {
 protected:
  void SetUp() override {
    if (const auto lack = Use(Setting::kAuto)) GTEST_SKIP() << *lack;
    if (AllowedCores().size() < 2 || std::ssize(AllowedCores()) != sysconf(_SC_NPROCESSORS_ONLN))
      GTEST_SKIP() << "needs all cores, and at least two";
    for (const unsigned core : AllowedCores()) {
      if (core == RanksCore()) continue;
      peers_.push_back(
          StartTarget({"shares", "three-to-one"}, {.before_exec = [core] { BindTo({core}); }}));
    }
    target_ = StartTarget({"shares", "three-to-one"}, AsABoundRank());
    if (HasIdleCore()) GTEST_SKIP() << "a quota keeps some core idle";
    profiler_ = StartStackpoll({"record", "-p", target_->pid_text(), "-d", "1m", "-o", "%r.db"},
                               AsABoundRank());
    // Capture, unwinding and recording.
    ASSERT_TRUE(Eventually([this] { return CountOn(std::to_string(RanksCore())) == 3; }));
  }

  bool IsAllFree() const { return CountOn(CoresOf(getpid())) == std::ssize(OwnThreads()); }
  void EndPeers() { peers_.clear(); }
  pid_t rank_pid() const { return target_->pid(); }

 private:
  std::vector<pid_t> OwnThreads() const {
    std::vector<pid_t> tids = Process(profiler_->pid()).ListThreads();
    for (const char* helper : {"sp-capture", "sp-naming"})
      std::ranges::copy(ChildrenNamed(profiler_->pid(), helper), std::back_inserter(tids));
    return tids;
  }

  std::ptrdiff_t CountOn(const std::string& cores) const {
    return std::ranges::count(OwnThreads(), cores, CoresOf);
  }

  std::vector<std::unique_ptr<Child>> peers_;
  std::unique_ptr<Child> target_;
  std::unique_ptr<Child> profiler_;
};

TEST_F(BusyRank, SharesItsCoreWithTheSamplerOnlyUntilAnotherIsIdle) {
  EndPeers();
  EXPECT_TRUE(Eventually([this] { return IsAllFree(); }));
}

TEST_F(BusyRank, ThatTurnsRealTimeDoesNotStarveTheSampler) {
  const sched_param priority{.sched_priority = 10};
  if (sched_setscheduler(rank_pid(), SCHED_FIFO, &priority) != 0)
    GTEST_SKIP() << "needs real-time priority";
  EXPECT_TRUE(Eventually([this] { return IsAllFree(); }));
}

}  // namespace
}  // namespace stackpoll::test
