// How the perf engine answers instants from the kernel's records, and which code was where.
#include <gmock/gmock.h>

#include <random>

#include "process/memory/code_history.h"
#include "sampler/perf/thread_timeline.h"
#include "tests/support/files.h"

namespace stackpoll::test {
namespace {

using namespace std::chrono_literals;

ThreadTimeline::Stack StackAt(Time time, std::uint64_t pc) {
  return std::make_shared<StackCopy>(
      StackCopy{.registers = Registers::FromProc({.sp = 1, .pc = pc}), .copied_at = time});
}

TEST(ThreadTimeline, AnswersOnlyWhatTheRecordsTell) {
  OverdueFilter filter;
  ThreadTimeline timeline(filter);
  EXPECT_FALSE(timeline.state());
  timeline.OnTimerSample(StackAt(Time{1ms}, 1));
  timeline.OnTimerSample(StackAt(Time{2ms}, 2));
  EXPECT_EQ(timeline.state(), CoreState::kRunning);
  EXPECT_EQ(timeline.samples().TakeUnused().value().copy->registers.pc(), 2);
  EXPECT_EQ(timeline.samples().TakeUnused().value().copy->registers.pc(), 1);
  EXPECT_FALSE(timeline.samples().TakeUnused()) << "no sample may be used twice";

  for (const bool preempted : {true, false}) {
    timeline.OnSwitchSample(StackAt(Time{3ms}, 3));
    timeline.OnSwitchOut(Time{3ms}, preempted);
    EXPECT_EQ(timeline.state(), preempted ? CoreState::kRunnable : CoreState::kBlocked);
    EXPECT_EQ(timeline.resting_stack()->registers.pc(), 3);
  }
  timeline.Forget();
  EXPECT_FALSE(timeline.state());
}

// The thread runs 200 µs of each millisecond: 180 in its work, and 20 in falling asleep, where the
// kernel holds a timer over until 10 µs after the next wake-up. The timer runs on for `unrecorded`
// after the record of the switch.
void ExpectTrueShareOfFallingAsleep(std::chrono::microseconds unrecorded) {
  constexpr std::uint64_t kWork = 1;
  constexpr std::uint64_t kSleep = 2;
  std::mt19937 random(4);
  OverdueFilter filter;
  ThreadTimeline timeline(filter);
  int period_us = 1;
  int left_us = 1;
  int ticks = 0;
  bool due = false;
  double answers = 0;
  double in_sleep = 0;
  const auto tick = [&] {
    if (--left_us > 0) return;
    due = true;
    left_us = period_us;
  };
  const auto fire = [&](Time now) {
    if (!std::exchange(due, false)) return;
    timeline.OnTimerSample(StackAt(now, kWork));
    if (const std::optional<RawStack> sample = timeline.samples().TakeUnused()) {
      ++answers;
      in_sleep += sample->copy->registers.pc() == kSleep ? 1 : 0;
    }
    if (ticks++ % 12 != 0) return;
    left_us = period_us = std::uniform_int_distribution(500, 1500)(random);
    timeline.OnNewPeriod(period_us * 1us);
  };
  for (Time wake{}; wake < Time{20s}; wake += 1ms) {
    timeline.OnSwitchIn(wake);
    const bool overdue = due;
    for (auto awake = 0us; awake < 200us; ++awake) {
      tick();
      if (awake < 180us && (!overdue || awake >= 10us)) fire(wake + awake);
    }
    timeline.OnSwitchSample(StackAt(wake + 195us, kSleep));
    timeline.OnSwitchOut(wake + 200us, false);
    for (auto asleep = 0us; asleep < unrecorded; ++asleep) tick();
  }
  EXPECT_NEAR(in_sleep / answers, 0.1, FourSigma(0.1, answers));
}

TEST(ThreadTimeline, GivesOverdueSamplesToTheSleepThatTheyWereDueIn) {
  ExpectTrueShareOfFallingAsleep(0us);
}

TEST(ThreadTimeline, LeavesOutSamplesThatFellDueAfterTheRecordOfASwitch) {
  ExpectTrueShareOfFallingAsleep(20us);
}

class CodeAtOnePlace : public testing::Test {
 protected:
  static constexpr RuntimeAddress kPlace{0x1000};

  static Mapping MappingOf(const Module& module) {
    return {.start = kPlace, .end = RuntimeAddress{0x2000}, .executable = true, .module = &module};
  }

  void Read(Duration time, const Module* module) {
    const auto map = std::make_shared<MemoryMap>(MemoryMap{.read_at = Time{time}});
    if (module != nullptr) map->mappings.push_back(MappingOf(*module));
    history_.Add(map, Time{time + 1ms});
  }

  const Module* At(Duration time) const {
    const std::shared_ptr<const MemoryMap> map = history_.At(Time{time});
    return map->FindCode(kPlace) != nullptr ? map->FindCode(kPlace)->module : nullptr;
  }

  const Module first_{"first", {}};
  const Module second_{"second", {}};
  CodeHistory history_;
};

TEST_F(CodeAtOnePlace, IsUnknownBetweenTwoReadsThatDiffer) {
  Read(0s, &first_);
  Read(1s, &first_);
  history_.NoteConfirmed(MappingOf(first_), Time{2s});
  Read(4s, &second_);
  EXPECT_EQ(At(500ms), &first_);
  EXPECT_EQ(At(2s), &first_);
  EXPECT_EQ(At(3s), nullptr);
  EXPECT_EQ(At(5s), &second_);
  EXPECT_THAT(history_.UnloadedAddresses(Time{5s}), testing::ElementsAre(kPlace));
}

TEST_F(CodeAtOnePlace, IsConfirmedOnlyForEarlierStacksAndUntilItChanges) {
  Read(0s, &first_);
  history_.NoteConfirmed(MappingOf(first_), Time{2s});
  EXPECT_TRUE(history_.WasConfirmedSince(MappingOf(first_), Time{1s}));
  EXPECT_FALSE(history_.WasConfirmedSince(MappingOf(first_), Time{3s}));
  EXPECT_FALSE(history_.WasConfirmedSince(MappingOf(second_), Time{1s}));
  Read(4s, &second_);
  EXPECT_FALSE(history_.WasConfirmedSince(MappingOf(first_), Time{1s}));
}

TEST_F(CodeAtOnePlace, IsKnownIfTheKernelSaidWhenItChanged) {
  Read(0s, &first_);
  history_.NoteNewCode(kPlace, Time{2s});
  Read(4s, &second_);
  EXPECT_EQ(At(1s), &first_);
  EXPECT_EQ(At(3s), nullptr) << "a record of another change may be still to come";
  history_.NoteMmapRecordsUntil(Time{4s});
  EXPECT_EQ(At(3s), &second_);
}

TEST_F(CodeAtOnePlace, IsUnknownIfItCameAndWentBetweenTwoReadsThatAgree) {
  Read(0s, &second_);
  Read(1s, &first_);
  history_.NoteNewCode(kPlace, Time{2s});
  history_.NoteNewCode(kPlace, Time{4s});
  Read(6s, &first_);
  history_.NoteMmapRecordsUntil(Time{6s});
  EXPECT_EQ(At(3s), nullptr);
  EXPECT_EQ(At(5s), &first_);
}

TEST_F(CodeAtOnePlace, HasNoRivalWhenItIsOnlyLoadedOrUnloaded) {
  Read(0s, nullptr);
  Read(2s, &first_);
  Read(4s, nullptr);
  EXPECT_EQ(At(1s), &first_);
  EXPECT_EQ(At(3s), &first_);
  EXPECT_EQ(At(5s), nullptr);
}

}  // namespace
}  // namespace stackpoll::test
