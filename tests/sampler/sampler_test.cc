// The parts of the sampler that need no process.
#include <gmock/gmock.h>

#include <cmath>

#include "process/arch/arch.h"
#include "sampler/schedule.h"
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

TEST(Schedule, GapsAreExponential) {
  const std::vector<double> times = Instants({.rate_hz = 200, .samples = 20'000}, 1);
  ASSERT_EQ(times.size(), 20'000);
  for (const double gaps : {0.1, 1.0, 3.0}) {
    double longer = 0;
    for (std::size_t i = 1; i < times.size(); ++i)
      longer += times[i] - times[i - 1] > gaps / 200 ? 1 : 0;
    EXPECT_NEAR(longer / 20'000, std::exp(-gaps), FourSigma(std::exp(-gaps), 20'000));
  }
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

TEST(Plan, OnlyALowRateOrANapStretchesChoresAndOnlyToHalfASecond) {
  EXPECT_EQ(Plan{}.Stretch(50ms), 50ms);
  EXPECT_EQ(Plan{.rate_hz = 5000}.Stretch(50ms), 50ms);
  EXPECT_EQ(Plan{.rate_hz = 50}.Stretch(50ms), 200ms);
  EXPECT_EQ((Plan{.samples = 100, .duration = 1s}.Stretch(50ms)), 100ms);
  EXPECT_EQ(Plan{.rate_hz = 0.1}.Stretch(100ms), 500ms);
  EXPECT_EQ(Plan{}.Stretch(50ms, true), 500ms);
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

}  // namespace
}  // namespace stackpoll::test
