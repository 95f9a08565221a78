// The parts of the sampler that need no process.
#include <gmock/gmock.h>

#include <cmath>

#include "process/arch/arch.h"
#include "process/permission.h"
#include "process/procfs.h"
#include "sampler/schedule.h"
#include "tests/support/files.h"

namespace stackpoll::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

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

TEST(Procfs, ParsesEachFormOfTheSyscallFile) {
  EXPECT_TRUE(ParseSyscall("running\n").value().running);
  const SyscallState call = ParseSyscall("7 0x1 0x2 0x3 0x4 0x5 0x6 0x7ffc10 0x7f20\n").value();
  EXPECT_EQ(std::tuple(call.number, call.arguments[2], call.sp, call.pc),
            std::tuple(7, 3, 0x7ffc10, 0x7f20));
  EXPECT_EQ(ParseSyscall("-1 0x7ffc10 0x7f20\n").value().pc, 0x7f20);
  EXPECT_FALSE(ParseSyscall("-1 0x0 0x0\n"));
  EXPECT_FALSE(ParseSyscall(""));
}

TEST(Procfs, ParsesMaps) {
  const auto maps = ParseMaps(
      "1000-3000 r-xp 00002000 fe:01 77    /a dir/my app (deleted)\n"
      "4000-5000 rw-p 00000000 00:00 0 \n");
  ASSERT_EQ(maps.size(), 2);
  EXPECT_EQ(std::tuple(maps[0].start, maps[0].end, maps[0].file_offset),
            std::tuple(0x1000, 0x3000, 0x2000));
  EXPECT_EQ(maps[0].path, "/a dir/my app");
  EXPECT_TRUE(maps[0].executable && maps[0].deleted);
  EXPECT_TRUE(maps[1].path.empty() && !maps[1].executable);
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

std::string Status(int uid, const std::string& capabilities = "0") {
  const std::string id = std::to_string(uid);
  const std::string ids = ":\t" + id + "\t" + id + "\t" + id + "\t" + id + "\n";
  return "Uid" + ids + "Gid" + ids + "CapPrm:\t" + capabilities + "\nCapEff:\t" + capabilities +
         "\n";
}

TEST(Permission, NamesTheObstacleThatApplies) {
  const auto explain = [](const AccessFacts& facts) { return ExplainRefusal(facts).Sentence(); };
  EXPECT_THAT(explain({1, Status(0), Status(1000), true, 1}), HasSubstr("another user (root)"));
  EXPECT_THAT(explain({1, Status(1000), Status(1000), true, 1}),
              HasSubstr("ptrace_scope is 1); launch"));
  EXPECT_THAT(explain({1, Status(1000), Status(1000), true, 2}), HasSubstr("ptrace_scope is 2"));
  EXPECT_THAT(explain({1, Status(0), Status(0, "80000"), true, 3}), HasSubstr("ptrace_scope is 3"));
  EXPECT_THAT(explain({1, Status(1000), Status(1000), false, 0}), HasSubstr("not dumpable"));
  EXPECT_THAT(explain({1, Status(1000, "400"), Status(1000), true, 0}), HasSubstr("capabilities"));
  EXPECT_THAT(explain({1, Status(1000), Status(0), true, 0}), HasSubstr("--cap-add SYS_PTRACE"));
  EXPECT_THAT(explain({1, Status(1000), Status(0, "80000"), true, 1}), HasSubstr("SELinux"));
}

}  // namespace
}  // namespace stackpoll::test
