// The readers of /proc, and what is concluded from them.
#include "process/procfs.h"

#include <gmock/gmock.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <thread>

#include "process/permission.h"
#include "process/process.h"

namespace stackpoll::test {
namespace {

using testing::HasSubstr;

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

constexpr std::string_view kStatusText =
    "Name:\ta\\nState:\tZ\nState:\tS (sleeping)\nTgid:\t40\nPid:\t41\nPPid:\t7\nTracerPid:\t9\n"
    "Uid:\t1000\t0\t1001\t0\nGid:\t100\t100\t100\t100\nGroups:\t4 27 \nNSpid:\t41\t12\t2\n"
    "VmSize:\t    2580 kB\nThreads:\t3\nSigPnd:\t0000000000000001\nShdPnd:\t0000000000000002\n"
    "SigBlk:\t8000000000000000\nSigIgn:\t0000000000000010\nSigCgt:\t00000000000000a0\n"
    "CapPrm:\t000001ffffffffff\nCapEff:\t0000000000080000\nSeccomp:\t2\nSeccomp_filters:\t1\n"
    "x86_Thread_features:\tshstk wrss \nx86_Thread_features_locked:\t\n";

TEST(Procfs, ParsesStatus) {
  const ProcStatus s = ParseStatus(kStatusText);
  EXPECT_STREQ(s.name.data(), "a\\nState:\tZ");
  EXPECT_EQ(s.state, RunState::kSleeping);
  EXPECT_EQ(std::tuple(s.tgid, s.parent, s.tracer, s.inner_id, s.threads),
            std::tuple(40, 7, 9, 2, 3));
  EXPECT_EQ(std::tuple(s.uid.real, s.uid.effective, s.uid.saved), std::tuple(1000U, 0U, 1001U));
  EXPECT_TRUE(s.gid.AreAll(100) && !s.uid.AreAll(1000));
  EXPECT_EQ(std::tuple(s.signals.pending, s.signals.pending_for_process, s.signals.blocked,
                       s.signals.ignored, s.signals.caught),
            std::tuple(1U, 2U, 1UL << 63U, 0x10U, 0xa0U));
  EXPECT_TRUE(s.effective.Has(CAP_SYS_PTRACE) && !s.effective.Has(CAP_SYS_ADMIN));
  EXPECT_TRUE(s.permitted.Has(CAP_SYS_ADMIN) && s.has_memory && s.has_shadow_stack);
  EXPECT_TRUE(s.seccomp.IsStricterThan({}) && !s.seccomp.IsStricterThan({2, 1}));

  const Credentials owner = ParseCredentials(kStatusText).value();
  EXPECT_EQ(std::tuple(owner.uid, owner.gid), std::tuple(1000U, 100U));
  EXPECT_THAT(owner.groups, testing::ElementsAre(4, 27));
}

TEST(Procfs, MissingFieldsAreZero) {
  const ProcStatus status = ParseStatus("State:\tR (running)\nSeccomp:\t2\nUid:\t5\nThreads:");
  EXPECT_TRUE(status.exists());
  EXPECT_FALSE(status.has_memory || status.has_shadow_stack);
  EXPECT_EQ(std::tuple(status.inner_id, status.threads, status.seccomp.filters),
            std::tuple(0, 0, 0));
  EXPECT_EQ(ParseStat("1 (a) S 0 0 0 0 -1 16").start_ticks, 0);
  EXPECT_FALSE(ParseStatus("").exists() || ParseCredentials(""));
  EXPECT_FALSE(ParseStat("").exists() || ParseStat("1 (a").exists() || ParseStat("1 (a)").exists());
}

TEST(Procfs, FindsTheFieldsOfStatAfterAnyName) {
  std::string fields = ") D";
  for (int number = 4; number <= 52; ++number) fields += " " + std::to_string(number);
  for (const std::string name : {"plain", "", "a) Z 1 (b", ") ", "two\nlines"}) {
    const ProcStat s = ParseStat(std::string{"1 ("}.append(name).append(fields).append("\n"));
    EXPECT_EQ(s.state, RunState::kDiskSleep) << name;
    EXPECT_EQ(std::tuple(s.flags, s.start_ticks, s.arguments_start, s.arguments_end),
              std::tuple(9U, 22, 48U, 49U));
  }
}

TEST(Procfs, ReadsAThreadWithAMisleadingName) {
  std::thread([] {
    prctl(PR_SET_NAME, ") Z \nState:\tZ");
    const Process self(getpid());
    EXPECT_EQ(self.ReadStat(gettid()).state, RunState::kRunning);
    EXPECT_EQ(self.ReadStatus(gettid()).state, RunState::kRunning);
    EXPECT_EQ(self.ReadStatus(gettid()).tgid, getpid());
    EXPECT_THAT(self.ListThreads(), testing::Contains(gettid()));
  }).join();
}

TEST(Procfs, TellsAZombieFromAProcessThatIsGone) {
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) _exit(0);
  siginfo_t info{};
  ASSERT_EQ(waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WNOWAIT), 0);
  const Process process(child);
  EXPECT_EQ(ReadProcStatus(child).state, RunState::kZombie);
  EXPECT_EQ(process.ReadStat(child).state, RunState::kZombie);
  EXPECT_FALSE(process.HasMemory(child) || process.LiveThread());
  EXPECT_THAT(ListProcesses(), testing::Contains(child));

  waitpid(child, nullptr, 0);
  EXPECT_FALSE(process.ReadStatus(child).exists() || process.ReadStat(child).exists());
  EXPECT_EQ(process.InnerId(child), 0);
}

ProcStatus StatusOfUser(id_t id, std::uint64_t capabilities = 0) {
  return {.uid = {id, id, id},
          .gid = {id, id, id},
          .permitted = {capabilities},
          .effective = {capabilities}};
}

TEST(Permission, NamesTheObstacleThatApplies) {
  const auto explain = [](const AccessFacts& facts) { return ExplainRefusal(facts).Sentence(); };
  EXPECT_THAT(explain({1, StatusOfUser(0), StatusOfUser(1000), true, 1}),
              HasSubstr("another user (root)"));
  EXPECT_THAT(explain({1, StatusOfUser(1000), StatusOfUser(1000), true, 1}),
              HasSubstr("ptrace_scope is 1); launch"));
  EXPECT_THAT(explain({1, StatusOfUser(1000), StatusOfUser(1000), true, 2}),
              HasSubstr("ptrace_scope is 2"));
  EXPECT_THAT(explain({1, StatusOfUser(0), StatusOfUser(0, 0x80000), true, 3}),
              HasSubstr("ptrace_scope is 3"));
  EXPECT_THAT(explain({1, StatusOfUser(1000), StatusOfUser(1000), false, 0}),
              HasSubstr("not dumpable"));
  EXPECT_THAT(explain({1, StatusOfUser(1000, 0x400), StatusOfUser(1000), true, 0}),
              HasSubstr("capabilities"));
  EXPECT_THAT(explain({1, StatusOfUser(1000), StatusOfUser(0), true, 0}),
              HasSubstr("--cap-add SYS_PTRACE"));
  EXPECT_THAT(explain({1, StatusOfUser(1000), StatusOfUser(0, 0x80000), true, 1}),
              HasSubstr("SELinux"));
}

}  // namespace
}  // namespace stackpoll::test
