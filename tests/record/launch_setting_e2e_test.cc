// A launch under limits, nested launchers and Yama's rule, and when a part of stackpoll dies.
#include <fmt/format.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <random>
#include <thread>

#include "profile/reader.h"
#include "tests/record/launching.h"
#include "tests/support/cores.h"

namespace stackpoll::test {
namespace {

using namespace std::chrono_literals;

class LaunchSetting : public Workshop {
 protected:
  static std::string Record() { return fmt::format("'{}' record -q ", Built("bin/stackpoll")); }

  // Each of `launchers` is a shell that starts the next with those variables.
  std::optional<std::int64_t> RankUnder(const Words& launchers) const {
    std::string script = Record() + "-o rank%r.db -- true";
    for (std::size_t i = launchers.size(); i-- > 0;) {
      const std::string name = fmt::format("launcher{}", i);
      WriteFile(Path(name), fmt::format("{} {}; exit $?", launchers[i], script));
      script = "sh " + name;
    }
    Shell(script + "; mv rank*.db stackpoll.db");
    return ReadProfile(Path("stackpoll.db")).processes.at(0).rank;
  }

  // The cores of all of stackpoll's processes, when `launcher` has bound it to `core`.
  std::string CoresUsed(const std::string& launcher, const std::string& variables,
                        unsigned core) const {
    WriteFile(Path("rank"), R"sh(sleep 0.3; recorder=$(cut -d' ' -f4 /proc/$PPID/stat)
        for pid in $recorder $(cut -d' ' -f4 /proc/$recorder/stat) \
            $(grep -l "^PPid:.$recorder$" /proc/[0-9]*/status 2>/dev/null | cut -d/ -f3); do
          taskset -pc $pid | sed 's/.* //'
        done | sort -u)sh");
    return Shell(fmt::format("{} sh -c \"{} taskset -c {} {} -- sh rank; true\"", launcher,
                             variables, core, Record()));
  }
};

TEST_F(LaunchSetting, OddStackLimitsAreTheCommandsAlone) {
  for (const char* limits :
       {"ulimit -s 512", "ulimit -s 128", "ulimit -s 4000000; ulimit -v 8000000"}) {
    SCOPED_TRACE(limits);
    if (kUnderSanitizer && Contains(limits, "-v")) {
      NoteSkippedPart("the sanitizers need terabytes of address space");
      continue;
    }
    if (Child({"sh", "-ec", limits}).Wait().status != 0) continue;  // Above the hard limit.
    const std::string command = "sh -c 'sleep 0.1; cat /proc/self/limits'";
    EXPECT_EQ(Shell(fmt::format("{}; {} -- {}", limits, Record(), command)),
              Shell(fmt::format("{}; {}", limits, command)));
    const auto target = StartTarget({"shares", "three-to-one"});
    const std::string report =
        Shell(fmt::format("{0}; {1} -n 20 {2}; '{3}' report -o page.html; '{3}' report --by tree",
                          limits, Record(), target->pid(), Built("bin/stackpoll")));
    EXPECT_THAT(report, HasSubstr("Heavy"));
  }
}

TEST_F(LaunchSetting, TooFewDescriptorsAreAnErrorAndNoCrash) {
  if (kUnderSanitizer) GTEST_SKIP() << "the sanitizers need descriptors of their own";
  for (rlim_t most = 10; most < 24; ++most) {
    const Outcome outcome = Stackpoll({"record", "-q", "--", "true"}, {.before_exec = [most] {
                                        const rlimit limit{most, most};
                                        setrlimit(RLIMIT_NOFILE, &limit);
                                      }});
    EXPECT_THAT(outcome.err, Not(HasSubstr("ended by signal"))) << most;
    if (outcome.status != 0) {
      EXPECT_THAT(outcome.err, HasSubstr("many open files")) << most;
    }
  }
}

// The command goes on only once the other ends of its pipes have seen them close.
TEST_F(LaunchSetting, APipeThatTheCommandClosesIsClosed) {
  WriteFile(Path("closes"), R"(exec <&- >&- 3>&-
      for i in $(seq 200); do [ -e wrote -a -e read ] && exec touch saw; sleep 0.05; done)");
  Shell("(yes || touch wrote) | " + Record() + "-- sh closes 3>&1 | (cat; touch read)");
  EXPECT_TRUE(std::filesystem::exists(Path("saw")));
}

TEST_F(LaunchSetting, TheNearestLauncherGivesTheRank) {
  const std::string hook = "RANK=0 LOCAL_RANK=0 WORLD_SIZE=8";
  const std::string mpirun = "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4";
  const std::string srun = "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=8";
  const std::string torchrun = "RANK=3 LOCAL_RANK=1 WORLD_SIZE=4 TORCHELASTIC_RUN_ID=none";
  EXPECT_EQ(RankUnder({srun, hook, mpirun}), 2);
  EXPECT_EQ(RankUnder({mpirun, "RANK=0 LOCAL_RANK=0 WORLD_SIZE=1"}), 2);
  EXPECT_EQ(RankUnder({torchrun, mpirun}), 2);
  EXPECT_EQ(RankUnder({mpirun, torchrun}), 3);
  EXPECT_EQ(RankUnder({srun, torchrun}), 3);
  EXPECT_EQ(RankUnder({mpirun, hook, hook + " TORCHELASTIC_RUN_ID=none"}), 0);
}

TEST_F(LaunchSetting, MpirunsRanksHaveAFileEachThoughRankIsInherited) {
  SKIP_WITHOUT("mpirun.openmpi");
  for (const int size : {1, 8}) {
    EXPECT_EQ(
        Shell(fmt::format("RANK=0 LOCAL_RANK=0 WORLD_SIZE={0} mpirun.openmpi -n 3 "
                          "--allow-run-as-root --oversubscribe {1} -o {0}/%r.db -- true; ls {0}",
                          size, Record())),
        "0.db\n1.db\n2.db\n");
  }
}

TEST_F(LaunchSetting, ARankThatCannotBeRecordedStillRuns) {
  const Words words = {"record", "-o", "/dev/null/a.db", "--", "sh", "-c", "echo ran; exit 6"};
  const Outcome outcome = Stackpoll(words, {.environment = {"PMI_RANK=1", "PMI_SIZE=2"}});
  EXPECT_EQ(outcome.status, 6);
  EXPECT_EQ(outcome.out, "ran\n");
  EXPECT_THAT(outcome.err,
              testing::AllOf(HasSubstr("cannot write"), HasSubstr("without a profile")));
}

TEST_F(LaunchSetting, ARankKeepsToTheCoresOfItsJob) {
  SKIP_WITHOUT("taskset");
  const std::vector<unsigned> cores = AllowedCores();
  if (cores.size() < 2 || cores[1] > 62) GTEST_SKIP() << "needs two cores";
  const std::string one = fmt::format("{}\n", cores[0]);
  const std::string both = fmt::format("{},{}\n", cores[0], cores[1]);
  const std::string mpi = "PMI_RANK=1 PMI_SIZE=2";
  EXPECT_EQ(CoresUsed(fmt::format("taskset -c {}", cores[0]), mpi, cores[0]), one);
  EXPECT_EQ(CoresUsed(fmt::format("taskset -c {},{}", cores[0], cores[1]), mpi, cores[0]), both);
  const std::string slurm = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 SLURM_CPU_BIND_TYPE=mask_cpu:";
  EXPECT_EQ(CoresUsed("", slurm, cores[0]), one);
  const std::string list =
      fmt::format(" SLURM_CPU_BIND_LIST=0x{:X},0x{:X}", 1ULL << cores[0], 1ULL << cores[1]);
  EXPECT_EQ(CoresUsed("", slurm + list, cores[0]), both);
}

// Yama refuses the capture process, and capture then runs on a thread. This refuses to make one.
void DenyCaptureProcess() {
  std::array<sock_filter, 6> code{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CLONE_VM | CLONE_FILES | CLONE_FS, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{code.size(), code.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

// The command's child has seven threads in calls that fail if a stop is left unrepaired.
TEST_F(LaunchSetting, AnAncestorTracesAndOutlivesAKilledStackpoll) {
  std::mt19937 random(11);
  for (int i = 0; i < 8; ++i) {
    const auto profiler =
        StartStackpoll({"record", "-q", "--engine", "ptrace", "-r", "10000", "--", "sh", "-c",
                        R"("$0" short-waits; echo "ended with $?")", Built("tests/calls")},
                       {.before_exec = DenyCaptureProcess});
    profiler->AwaitOutput("ready");
    const pid_t recorder = ChildrenNamed(profiler->pid(), "sp-record").at(0);
    ASSERT_THAT(ChildrenNamed(recorder, "sp-capture"), testing::IsEmpty());
    const pid_t shell = ChildrenNamed(ChildrenNamed(recorder, "sp-parent").at(0), "sh").at(0);
    const Descendant target(ChildrenNamed(shell, "calls").at(0));
    EXPECT_NE(getpgid(recorder), getpgid(profiler->pid()));
    std::this_thread::sleep_for(std::chrono::microseconds(60'000 + random() % 15'000));
    profiler->Signal(SIGKILL);
    ASSERT_TRUE(Eventually([&] { return IsGone(recorder); }));
    EXPECT_FALSE(IsGone(target.pid()));
    kill(target.pid(), SIGTERM);
    ASSERT_TRUE(Eventually([&] { return IsGone(shell); }));
    ASSERT_THAT(profiler->Wait().out, HasSubstr("ended with 0")) << i;
  }
  EXPECT_THAT(WarningCodes(ReportJson()), Not(testing::Contains("unfinished")));
}

TEST_F(LaunchSetting, TheJobGoesOnAndGetsItsSignalsWhenTheRecorderDies) {
  const auto profiler = StartStackpoll({"record", "--", Built("tests/signal_log")},
                                       {.environment = {"PMI_RANK=1", "PMI_SIZE=2"}});
  const Descendant command(std::stoi(profiler->AwaitOutput("\n").substr(6)));
  kill(ChildrenNamed(profiler->pid(), "sp-record").at(0), SIGKILL);
  profiler->Signal(SIGUSR1);
  profiler->AwaitOutput(fmt::format("got {} ", SIGUSR1));
  sigqueue(profiler->pid(), SIGRTMIN, {.sival_int = -1});
  const Outcome outcome = profiler->Wait();
  EXPECT_EQ(outcome.status, 7);
  EXPECT_THAT(outcome.err, HasSubstr("ended by signal 9"));
}

}  // namespace
}  // namespace stackpoll::test
