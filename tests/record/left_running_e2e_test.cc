// A launched command that leaves a daemon behind.
#include <fmt/format.h>

#include <sstream>

#include "process/process.h"
#include "tests/record/launching.h"

namespace stackpoll::test {
namespace {

class Daemons : public OnEachEngine {
 protected:
  struct Seen {
    pid_t pid = 0;
    pid_t parent = 0;
    std::string warning;
  };

  // Expects stackpoll to end with the command's 7, and the daemon to live on until it gets TERM.
  Seen Launch(const Words& options, const Words& command, const ChildOptions& how = {}) const {
    Words words = {"record", "-q"};
    words.insert(words.end(), options.begin(), options.end());
    words.emplace_back("--");
    words.insert(words.end(), command.begin(), command.end());
    const auto profiler = StartStackpoll(words, how);
    const Outcome outcome = profiler->Wait(std::chrono::seconds(30));
    Seen seen = Greet(*profiler);
    const Descendant daemon(seen.pid);
    EXPECT_EQ(outcome.status, 7);
    EXPECT_THAT(outcome.err, HasSubstr("warning (left-running)"));
    seen.warning = WarningText(ReportJson(), "left-running");
    EXPECT_THAT(seen.warning, HasSubstr(fmt::format("`stackpoll {}`", seen.pid)));
    EXPECT_EQ(ReadProcStatus(seen.pid).tracer, 0);
    EXPECT_THAT(profiler->AwaitOutput("daemon"), Not(HasSubstr("ended")));
    kill(seen.pid, SIGTERM);
    profiler->AwaitOutput("ended by TERM");
    return seen;
  }

  static Seen Greet(const Child& starter) {
    Seen seen;
    std::string word;
    std::istringstream(starter.AwaitOutput(".\n")) >> word >> seen.pid >> word >> seen.parent;
    return seen;
  }

  static std::string Sure(const Seen& seen) {
    return fmt::format("running: pid {} (daemons).", seen.pid);
  }

  std::string Program() const { return Reachable(Built("tests/daemons")); }

  // So that no instant comes in time to find the daemon as a child.
  const Words seldom_ = {"--gpu", "off", "-r", "1"};
};
INSTANTIATE_ON(Daemons, Setting::kAuto, Setting::kUnprivileged);

TEST_P(Daemons, OneThatWasSampledIsNamedAndHasItsUsualParent) {
  const Seen seen = Launch({"--gpu", "off"}, {Program(), "lingering"});
  EXPECT_THAT(seen.warning, HasSubstr(Sure(seen)));
  const Child bare({Program(), "at-once"});
  const Seen unwrapped = Greet(bare);
  const Descendant daemon(unwrapped.pid);
  EXPECT_EQ(seen.parent, unwrapped.parent);
}

TEST_P(Daemons, OneThatWasNeverSampledIsNamed) {
  for (const char* how : {"at-once", "forks-twice"}) {
    const Seen seen = Launch(seldom_, {Program(), how});
    EXPECT_THAT(seen.warning, HasSubstr(fmt::format("pid {} (daemons).", seen.pid)));
  }
}

TEST_P(Daemons, OneThatTheCommandLineStartsIsNamed) {
  const Seen seen = Launch(seldom_, {"sh", "-c", "setsid -f \"$0\" serves; exit 7", Program()});
  EXPECT_THAT(seen.warning, HasSubstr(fmt::format("pid {} (daemons).", seen.pid)));
}

TEST_P(Daemons, AScriptsBackgroundJobIsKnownByItsGroup) {
  WriteFile(Path("script"), Program() + " serves & exit 7");
  const Seen seen = Launch(seldom_, {"sh", Path("script")}, {.before_exec = [] { setpgid(0, 0); }});
  EXPECT_THAT(seen.warning, HasSubstr(fmt::format("pid {} (daemons).", seen.pid)));
}

// As the test's own user, for whom the GPU agent is within reach.
class DaemonsWithAgent : public Daemons {
  void SetUp() override {
    if (!kBuiltWithCuda) GTEST_SKIP() << "only a launch with the GPU agent sets a variable";
  }
};

TEST_F(DaemonsWithAgent, AnyIsKnownByItsEnvironment) {
  WriteFile(Path("script"), "setsid -f " + Program() + " serves; exit 7");
  const Seen seen = Launch({"-r", "1"}, {"sh", Path("script")});
  EXPECT_THAT(seen.warning, HasSubstr(Sure(seen)));
}

TEST_P(Daemons, NeitherAStrangersNorAHelperThatEndsWithItsParentIsNamed) {
  const auto profiler =
      StartStackpoll({"record", "-q", "--", "bash", "-c",
                      "exec 3> >(cat); echo begun; until [ -e go ]; do sleep 0.01; done"});
  profiler->AwaitOutput("begun");
  const Child stranger({Program(), "at-once"});
  const Descendant daemon(Greet(stranger).pid);
  WriteFile(Path("go"), "");
  EXPECT_EQ(profiler->Wait().status, 0);
  EXPECT_THAT(WarningCodes(ReportJson()), Not(Contains("left-running")));
}

}  // namespace
}  // namespace stackpoll::test
