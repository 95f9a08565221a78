// No file is lost to -o, and a write that fails says why.
#include <fmt/format.h>

#include <csignal>

#include "base/files/files.h"
#include "profile/database.h"
#include "profile/reader.h"
#include "tests/support/workshop.h"

namespace stackpoll::test {
namespace {

class Output : public Workshop {
 protected:
  void SetUp() override {
    Shell(fmt::format("install -m 644 '{}' a.db", Source("tests/data/format-1.db")));
  }

  // In `script`, sp is stackpoll. Returns all that is printed, whatever fails.
  std::string Script(const std::string& script, Words launcher = {}) const {
    launcher.insert(launcher.end(),
                    {"/bin/sh", "-c", R"(exec 2>&1; sp() { "$0" "$@"; }; )" + script,
                     Reachable("bin/stackpoll")});
    return Child(launcher, InManner({.environment = {"DEBUGINFOD_URLS="}, .directory = Path("")}))
        .Wait()
        .out;
  }
  static bool CanMount() { return Child({"unshare", "-m", "true"}).Wait().status == 0; }
  std::string Listing() const { return Shell("ls -lAi --full-time -I stackpoll"); }
};

TEST_F(Output, WhatIsNoProfileIsRefusedAndLeftAlone) {
  Shell(
      "echo x >text; ln -s nowhere dangling; ln -s text link; ln -s loop loop; mkfifo fifo; "
      "for n in b c d; do cp a.db $n; done; cp text b.old; ln -s a.db c.old; cp text d-journal");
  const std::string before = Listing();
  for (const auto& [name, cause] : std::vector<std::pair<std::string, std::string>>{
           {"text", "it is not a stackpoll profile"},
           {"link", "it is not a stackpoll profile"},
           {"dangling", "nowhere, which does not exist"},
           {"loop", "symbolic links"},
           {"fifo", "not a regular file"},
           {"/dev/stdout", "not a regular file"},
           {"b", "b.old is in the way"},
           {"c", "c.old is in the way"},
           {"d", "d-journal is in the way"},
           {std::string(250, 'n'), "choose a shorter name"}}) {
    const Outcome outcome = Stackpoll({"record", "-o", name, "--", "touch", "ran"});
    EXPECT_EQ(outcome.status, 125) << name;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(Listing(), before) << name;
  }
}

TEST_F(Output, AnEmptyFileALinkAndALongPathTakeAProfile) {
  const std::string deep = fmt::format("{0}/{0}/{0}/{0}", std::string(200, 'd'));
  Shell("touch empty; ln -s a.db link; mkdir -p " + deep);
  for (const std::string& name : Words{"empty", "link", deep + "/b.db"}) {
    const Outcome outcome = Stackpoll({"record", "-q", "-o", name, "--", "sleep", "0.1"});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(ReportJson({name})["processes"][0]["command"], "sleep 0.1");
  }
  EXPECT_EQ(Shell("readlink link; ls -A | grep '[.]'"), "a.db\na.db\na.db.old\n");
}

TEST_F(Output, AnotherUsersBackupIsLeftAlone) {
  if (const auto lack = Use(Setting::kUnprivileged)) GTEST_SKIP() << *lack;
  Shell("chown 65534 a.db; echo theirs >a.db.old; chmod 600 a.db.old");
  EXPECT_EQ(Stackpoll({"record", "-q", "-o", "a.db", "--", "true"}).status, 0);
  EXPECT_EQ(ReportJson({"a.db.old.65534"})["samples"], 1000);
  EXPECT_EQ(ReadFile(Path("a.db.old")), "theirs\n");
}

TEST_F(Output, AReportReplacesNoInputHoweverDamaged) {
  Shell("mkdir run; cp a.db run; echo damaged >run/b.db; ln -s run/b.db link");
  for (const auto& [input, output] : {std::pair{"run", "run/b.db"},
                                      {"link", "run/b.db"},
                                      {"run", "link"},
                                      {"run", "run/a.db-journal"}}) {
    EXPECT_THAT(Stackpoll({"report", "a.db", input, "-o", output}).err,
                HasSubstr("would overwrite"));
  }
  EXPECT_EQ(Shell("cat link; ls run"), "damaged\na.db\nb.db\n");
}

TEST_F(Output, AReportGoesThroughLinksFifosAndDevices) {
  const std::string text = Script("sp report a.db -f json");
  for (const char* script : {"echo x >real; ln -s real link; r link; test -L link && cat real",
                             "ln -s new dangling; r dangling; test -L dangling && cat new",
                             "mkfifo fifo; r fifo & cat fifo; wait; test -p fifo || echo replaced",
                             "r /dev/stdout | cat", "exec 3>held 4<held; r /dev/fd/3; cat <&4"}) {
    EXPECT_TRUE(Script(std::string{"r() { sp report a.db -f json -o $1; }; "} + script) == text)
        << script;
  }
}

TEST_F(Output, AReportOverwritesAFileInAClosedFolder) {
  if (const auto lack = Use(Setting::kUnprivileged)) GTEST_SKIP() << *lack;
  Shell(
      "mkdir -m 755 closed; cd closed; seq 99999 >own; echo x >other; chown 65534 own; chmod 666 "
      "*");
  EXPECT_EQ(Script("sp report a.db -f json -o closed/own; stat -c %a closed/own; "
                   "sp report a.db -f json | cmp - closed/own"),
            "600\n");
  EXPECT_THAT(Script("sp report a.db -o closed/other; cat closed/other"),
              testing::ContainsRegex("another user's.*\nx\n$"));
}

TEST_F(Output, AFullDiskLeavesTheEarlierFileWhole) {
  EXPECT_THAT(
      Script("echo earlier >a.html; ulimit -f 8; sp report a.db -o a.html; echo $?; cat a.html"),
      testing::ContainsRegex("File too large; raise `ulimit -f`.*\n1\nearlier\n$"));
  if (!CanMount()) GTEST_SKIP() << "cannot mount a small file system";
  const std::string fill =
      "mkdir -p d; mount -t tmpfs -o size=512k none d; echo earlier >d/a.html; cp a.db d; "
      "cat /dev/zero >d/rest 2>&-; ";
  const std::string look = "; echo $?; cat d/a.html; cmp a.db d/a.db; ls -A d";
  for (const char* command :
       {"sp report a.db -o d/a.html", "mount --bind d/a.html a.html; sp report a.db -o a.html",
        "sp record -o d/a.db -- true"}) {
    EXPECT_THAT(Script(std::string{fill}.append(command).append(look), {"unshare", "-m"}),
                testing::MatchesRegex(
                    "stackpoll: cannot write (d/)?a.(html|db): No space left on "
                    "device; free some space[^\n]*\n(1|125)\nearlier\na.db\na.html\nrest\n"));
  }
}

TEST_F(Output, AJournalThatCannotBeMadeHasItsTrueCause) {
  if (!CanMount()) GTEST_SKIP() << "cannot mount a small file system";
  EXPECT_THAT(Script("mkdir d; mount -t tmpfs -o nr_inodes=2 none d; sp record -o d/a.db -- true",
                     {"unshare", "-m"}),
              HasSubstr("cannot write d/a.db: No space left on device"));
}

TEST_F(Output, AProfileThatIsMovedMeanwhileIsSaidToBe) {
  const auto target = StartTarget({"shares", "blocked"});
  const auto profiler = StartStackpoll({target->pid_text(), "-q", "-d", "1m"});
  AwaitSamples(1);
  profiler->Signal(SIGSTOP);
  Shell("for f in stackpoll.db*; do mv $f moved${f#stackpoll}; done; cp a.db stackpoll.db");
  profiler->Signal(SIGCONT);
  EXPECT_THAT(profiler->Wait().err, HasSubstr("moved or removed"));
  EXPECT_EQ(ReportJson()["samples"], 1000);
}

TEST_F(Output, OtherSqliteToolsCanReadALiveProfileButNotChangeIt) {
  SKIP_WITHOUT("sqlite3");
  const auto target = StartTarget({"shares", "three-to-one"});
  const auto profiler = StartStackpoll({target->pid_text(), "-q", "-d", "1m"});
  AwaitSamples(1);
  // Outside a commit, with a journal that would pass for that of a dead writer.
  ASSERT_TRUE(Eventually([&] {
    profiler->Signal(SIGSTOP);
    if (Shell("sleep 0.05; ls stackpoll.db*") == "stackpoll.db\n") return true;
    profiler->Signal(SIGCONT);
    return false;
  }));
  {
    Database commit(Path("stackpoll.db"), Database::Access::kWrite);
    commit.Execute("PRAGMA synchronous = OFF; BEGIN; UPDATE run SET missed = missed + 1");
    EXPECT_EQ(Script("sqlite3 stackpoll.db 'SELECT finished FROM run'; ls stackpoll.db-*"),
              "0\nstackpoll.db-journal\n");
  }
  EXPECT_THAT(Script("sqlite3 stackpoll.db 'DELETE FROM instants'"), HasSubstr("locked"));
  profiler->Signal(SIGCONT);
  EXPECT_EQ(profiler->Terminate().status, 0);
  EXPECT_GT(ReportJson()["samples"], 0);
}

// SMB makes locks mandatory, so none may cover data.
TEST_F(Output, ALiveProfileHasNoLockOnItsData) {
  const auto target = StartTarget({"shares", "blocked"});
  const auto profiler = StartStackpoll({target->pid_text(), "-q", "-d", "1m"});
  AwaitSamples(1);
  EXPECT_THAT(Shell("cat /proc/" + profiler->pid_text() + "/fdinfo/* 2>&- | grep ^lock"),
              testing::MatchesRegex("lock:[^\n]*OFDLCK[^\n]* 1073741825 1073741825\n"));
}

TEST_F(Output, AProfileThatWasTurnedToWalStillOpens) {
  SKIP_WITHOUT("sqlite3");
  Shell("sqlite3 a.db 'PRAGMA journal_mode = WAL'");
  const std::string before = Listing();
  EXPECT_EQ(ReportJson({"a.db"})["samples"], 1000);
  EXPECT_EQ(Listing(), before);
}

}  // namespace
}  // namespace stackpoll::test
