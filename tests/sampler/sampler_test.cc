// The parts of the sampler that need no other process.
#include <gmock/gmock.h>
#include <unistd.h>

#include <cmath>
#include <random>
#include <thread>

#include "process/arch/arch.h"
#include "sampler/ptrace/call_excess.h"
#include "sampler/schedule.h"
#include "sampler/thread/known_waits.h"
#include "sampler/thread/stack_stock.h"
#include "sampler/thread/time_account.h"
#include "sampler/timer_cost.h"
#include "tests/support/files.h"

namespace stackpoll::test {
namespace {

using namespace std::chrono_literals;

std::vector<double> Instants(const Plan& plan, std::uint64_t seed, std::uint64_t lost = 0) {
  Schedule schedule(plan, Time{}, seed);
  std::vector<double> times;
  while (const auto next = schedule.Next(times.size() - std::min(times.size(), lost))) {
    times.push_back(Seconds(next->time_since_epoch()));
  }
  return times;
}

TEST(Schedule, FallsAtAnyPhaseOfARhythmOfItsOwnRate) {
  const std::vector<double> times = Instants({.rate_hz = 200, .samples = 20'000}, 1);
  ASSERT_EQ(times.size(), 20'000);
  for (const double part : {0.1, 0.5, 0.8}) {
    const auto early =
        std::ranges::count_if(times, [&](double time) { return std::fmod(time * 200, 1) < part; });
    EXPECT_NEAR(static_cast<double>(early) / 20'000, part, FourSigma(part, 20'000));
  }
}

// With even gaps, what a sample does to the program would be over before the next could see it.
TEST(Schedule, HasShortGapsAboutAsOftenAsAPoissonProcess) {
  const std::vector<double> times = Instants({.rate_hz = 200, .samples = 5000}, 1);
  double short_gaps = 0;
  for (std::size_t i = 1; i < times.size(); ++i)
    short_gaps += times[i] - times[i - 1] < 0.1 / 200 ? 1 : 0;
  EXPECT_NEAR(short_gaps / 5000, -std::expm1(-0.1), FourSigma(0.1, 5000));
}

TEST(Schedule, SpreadsACountUniformlyOverADuration) {
  const std::vector<double> times = Instants({.samples = 10'000, .duration = 8s}, 2);
  ASSERT_EQ(times.size(), 10'000);
  EXPECT_TRUE(std::ranges::is_sorted(times));
  EXPECT_LT(times.back(), 8);
  for (const double part : {0.05, 0.5, 0.95}) {
    const auto before = std::ranges::lower_bound(times, 8 * part) - times.begin();
    EXPECT_NEAR(static_cast<double>(before) / 10'000, part, FourSigma(part, 10'000));
  }
}

TEST(Schedule, ReplacesLostInstantsAtTheEndAndAtTheSameRate) {
  const std::vector<double> times = Instants({.samples = 1000, .duration = 1s}, 3, 400);
  ASSERT_EQ(times.size(), 1400);
  EXPECT_NEAR(times.back(), 1.4, 4 * std::sqrt(400) / 1000);
}

TEST(Plan, OnlyALowRateOrBatchesStretchChoresAndOnlyToHalfASecond) {
  EXPECT_EQ(Plan{}.Stretch(50ms), 50ms);
  EXPECT_EQ(Plan{.rate_hz = 5000}.Stretch(50ms), 50ms);
  EXPECT_EQ(Plan{.rate_hz = 50}.Stretch(50ms), 200ms);
  EXPECT_EQ((Plan{.samples = 100, .duration = 1s}.Stretch(50ms)), 100ms);
  EXPECT_EQ(Plan{.rate_hz = 0.1}.Stretch(100ms), 500ms);
  EXPECT_EQ(Plan{}.Stretch(50ms, true), 500ms);
}

TEST(TimeAccount, OwesAnInstantForEachGapAwakeAndNoneForAPause) {
  TimeAccount account(5ms, 0);
  account.Update({.cpu_time = 1s, .queued = 1s, .runs = 1}, true);
  account.Update({.cpu_time = 1020ms, .queued = 1011ms, .runs = 12}, true);
  EXPECT_NEAR(account.awake_owed(), 6.2, 1e-9);
  EXPECT_EQ(account.mean_wait(), 1ms);
  EXPECT_TRUE(account.TakeRunnable());
  EXPECT_TRUE(account.TakeRunnable());
  EXPECT_FALSE(account.TakeRunnable());

  account.Skip();
  account.Update({.cpu_time = 9s, .queued = 9s, .runs = 99}, true);
  EXPECT_NEAR(account.awake_owed(), 6.2, 1e-9);
  EXPECT_FALSE(account.TakeRunnable());
}

TEST(TimeAccount, GivesTheTimeOfAStopAtWorkToNoWakeUp) {
  TimeAccount account(1ms, 0);
  account.AddStop(1500us, true);
  EXPECT_FALSE(account.TakeRunnable());
  EXPECT_TRUE(account.TakeStoppedAtWork());
  account.AddStop(1500us, false);
  EXPECT_FALSE(account.TakeStoppedAtWork());
  EXPECT_TRUE(account.TakeRunnable());
  EXPECT_NEAR(account.awake_owed(), 3, 1e-9);
}

// Just before another timer is due, setting one costs next to nothing.
TEST(TimerCost, IsNeverTakenFromSuchAMomentAlone) {
  std::vector<Duration> costs(300);
  for (Duration& cost : costs) {
    std::this_thread::sleep_for(1ms);
    cost = MeasureTimerCost();
  }
  std::ranges::sort(costs);
  EXPECT_GT(4 * costs.front(), costs[costs.size() / 2]);
}

TEST(KnownWaits, TellsCallersWithTheSameRegistersApart) {
  const Process process(getpid());
  AddressSpace space(process);
  const std::shared_ptr<const MemoryMap> map = space.Refresh();
  const auto wait_under = [](std::uintptr_t caller, std::uintptr_t variable) {
    auto copy = std::make_shared<StackCopy>();
    copy->registers = Registers::FromProc({.sp = 0x1000, .pc = 0x2000});
    const std::array words = {variable, caller};
    const std::span bytes = std::as_bytes(std::span{words});
    copy->top = {RuntimeAddress{0x1000}, {bytes.begin(), bytes.end()}};
    return copy;
  };
  const auto code = reinterpret_cast<std::uintptr_t>(&Instants);
  const auto brief = wait_under(code, 1);
  const auto lengthy = wait_under(code + 1, 2);
  KnownWaits waits;
  waits.Add(brief, *map);
  waits.Add(lengthy, *map);
  EXPECT_EQ(waits.StandInFor(*wait_under(code + 1, 3), *map), lengthy);
  EXPECT_EQ(waits.StandInFor(*wait_under(code, 4), *map), brief);
  // The thread has gone on to another call, so the wait that last ended during a copy will do.
  EXPECT_EQ(waits.StandInFor(*wait_under(code + 2, 5), *map), brief);
}

TEST(StackStock, GivesEachStackOnceAndAdmitsToUsingOneOftener) {
  StackStock stock;
  EXPECT_EQ(stock.Take().doubt, Doubt::kGuessed);
  const auto first = std::make_shared<const StackCopy>();
  const auto second = std::make_shared<const StackCopy>();
  stock.Put({.copy = first});
  stock.Put({.copy = second});
  EXPECT_EQ(stock.Take().copy, second);
  const RawStack older = stock.Take();
  EXPECT_EQ(older.copy, first);
  EXPECT_EQ(older.skidded_to, first->copied_at);
  EXPECT_EQ(older.doubt, Doubt::kNone);
  EXPECT_EQ(stock.Take().doubt, Doubt::kReused);
}

std::optional<std::uint64_t> HeightAtEnd(std::vector<std::uint8_t> code) {
  code.push_back(0xc3);
  return FramePointerHeight(std::as_bytes(std::span{code}), code.size() - 1);
}

TEST(FramePointer, IsFoundByFollowingTheCode) {
  // push %rbp; mov %rsp,%rbp; push %rbx; xor %eax,%eax; sub $0x28,%rsp; push $0
  EXPECT_EQ(
      HeightAtEnd({0x55, 0x48, 0x89, 0xe5, 0x53, 0x31, 0xc0, 0x48, 0x83, 0xec, 0x28, 0x6a, 0}),
      0x38);
  // A prologue behind a branch, as in glibc's read: jne +1; ret; push %rbp; mov; sub $0x20,%rsp
  EXPECT_EQ(HeightAtEnd({0x75, 1, 0xc3, 0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xec, 0x20}), 0x20);
}

TEST(FramePointer, IsNotGuessed) {
  // alloca: push %rbp; mov %rsp,%rbp; sub %rax,%rsp
  EXPECT_FALSE(HeightAtEnd({0x55, 0x48, 0x89, 0xe5, 0x48, 0x29, 0xc4}));
  // On one path only: push %rbp; mov %rsp,%rbp; jne +4; sub $0x10,%rsp
  EXPECT_FALSE(HeightAtEnd({0x55, 0x48, 0x89, 0xe5, 0x75, 4, 0x48, 0x83, 0xec, 0x10}));
  // In a loop: push %rbp; mov %rsp,%rbp; sub $0x10,%rsp; jne -6
  EXPECT_FALSE(HeightAtEnd({0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xec, 0x10, 0x75, 0xfa}));
}

TEST(CallExcess, ReplacesOnlyTheGuessesForWhichTheKernelHasNoTime) {
  constexpr int kSamples = 4000;
  constexpr double kOtherCalls = 0.2;
  constexpr double kWakings = 0.4;
  std::mt19937 random(1);
  for (const double in_kernel : {0.1, 0.3, 0.5, 0.9}) {
    CallExcess excess;
    double in_calls = 0;
    for (int i = 0; i < kSamples; ++i) {
      const double draw = std::uniform_real_distribution<double>()(random);
      auto copy = std::make_shared<StackCopy>();
      copy->in_system_call = draw < kOtherCalls + kWakings;
      const bool waking = draw < kWakings;
      const Doubt doubt = copy->in_system_call ? Doubt::kGuessed : Doubt::kNone;
      const RawStack given =
          excess.Balance({.copy = copy, .doubt = doubt}, waking, [&] { return in_kernel; });
      ASSERT_EQ(given.doubt, doubt);
      ASSERT_TRUE(waking || given.copy == copy);
      in_calls += given.copy->in_system_call ? 1 : 0;
    }
    const double expected = std::clamp(in_kernel, kOtherCalls, kOtherCalls + kWakings);
    EXPECT_NEAR(in_calls / kSamples, expected, FourSigma(expected, kSamples));
  }
}

}  // namespace
}  // namespace stackpoll::test
