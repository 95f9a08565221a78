// The target's files move, change, and are not to be trusted.
#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <csignal>
#include <random>

#include "base/files/files.h"
#include "base/text.h"
#include "process/memory/module_files.h"
#include "profile/reader.h"
#include "tests/support/workshop.h"

namespace stackpoll::test {
namespace {

class FilesOfTheTarget : public Workshop {
 protected:
  void BuildApp() const { Shell("rm -f app; gcc -O2 -g main.c work.c -o app"); }
  void BuildAppWithLibrary() const {
    Shell(
        "rm -f libwork.so; gcc -O2 -g -shared -fPIC work.c -o libwork.so; "
        "gcc -O2 -g main.c -L. -lwork -Wl,-rpath,$PWD -o app");
  }

  void BuildTwinLibraries(const std::string& build_id) const {
    Shell(
        "for l in A B; do gcc -O2 -g -shared -fPIC -DWORK=Work$l -DSPIN=Spin$l work.c -o lib$l.so "
        "-Wl,--build-id=" +
        build_id + "; done");
  }

  std::string SavedSource() const {
    std::string text;
    for (const SourceRow& row : ReadProfile(Path("stackpoll.db")).sources) text += row.text + "\n";
    return text;
  }

  const Words briefly_ = {"-n", "20", "-r", "2000"};
};

TEST_F(FilesOfTheTarget, AnExecutableThatIsDeletedOrRebuiltKeepsItsLines) {
  for (const Setting setting : AllowedSettings()) {
    Use(setting);
    BuildApp();
    const auto target = StartTarget({Path("app")});
    for (const char* change :
         {"rm app", "gcc -O0 -g -DWORK=Work -DSPIN=New main.c work.c -o app"}) {
      Shell(change);
      Attach(*target, briefly_);
      ExpectEveryStackStartsWith(CallsOfWork());
    }
  }
}

TEST_F(FilesOfTheTarget, ALibraryThatIsReplacedIsNotTakenForTheNewOne) {
  for (const Setting setting : AllowedSettings()) {
    Use(setting);
    BuildAppWithLibrary();
    const auto target = StartTarget({Path("app")});
    Shell(
        "mkdir -p kept; cp libwork.so kept; rm libwork.so; "
        "gcc -O0 -g -shared -fPIC -DWORK=Other -DSPIN=New work.c -o libwork.so");
    // Without privileges only its memory is left, which has no lines, but tells which file has.
    const Json report = Attach(*target, briefly_);
    EXPECT_EQ(FunctionShare(MainGroup(report), "Work"), 1);
    EXPECT_EQ(MainGroup(report)["incomplete_stacks"], 0);
    Attach(*target, {"-n", "20", "-r", "2000", "--debug-dir", "kept"});
    ExpectEveryStackStartsWith(CallsOfWork());
  }
}

TEST_F(FilesOfTheTarget, TwoLibrariesAtOneAddressKeepTheirNames) {
  for (const std::string id : {"sha1", "none"}) {
    BuildTwinLibraries(id);
    Shell("gcc -O2 -g swaps.c -o app");
    ForEachSetting({Path("app"), Path("libA.so"), Path("libB.so")}, {"-n", "1000", "-d", "1"},
                   [&](const Json& report) {
                     for (const Stack& stack : MainStacks()) {
                       const auto has = [&](const char* name) {
                         return std::ranges::count(stack.frames, name, &FrameRow::function) > 0;
                       };
                       EXPECT_FALSE((has("UseA") && has("WorkB")) || (has("UseB") && has("WorkA")));
                     }
                     for (const char* work : {"WorkA", "WorkB"}) {
                       EXPECT_NEAR(FunctionShare(MainGroup(report), work), 0.5,
                                   FourSigma(0.5, 1000) + 0.02);
                     }
                   });
  }
}

TEST_F(FilesOfTheTarget, ALibraryThatLeavesBeforeItIsOpenedIsNotTakenForTheNext) {
  BuildTwinLibraries("sha1");
  void* first = dlopen(Path("libA.so").c_str(), RTLD_NOW);
  const void* address = dlsym(first, "WorkA");
  const std::vector<MapsEntry> entries = ParseMaps(ReadFile("/proc/self/maps").value());
  dlclose(first);
  void* second = dlopen(Path("libB.so").c_str(), RTLD_NOW);
  if (dlsym(second, "WorkB") != address) GTEST_SKIP() << "the loader chose another address";

  const auto code = std::ranges::find_if(entries, [](const MapsEntry& entry) {
    return entry.executable && entry.path.ends_with("/libA.so");
  });
  ASSERT_NE(code, entries.end());
  ModuleFiles files;
  const Module* opened = files.ToMapping(Process(getpid()), *code, entries, getpid()).module;
  const Module truth(code->path, OpenToRead(code->path));
  EXPECT_TRUE(opened == nullptr || opened->build_id().bytes == truth.build_id().bytes);
  dlclose(second);
}

// The program and its sources are on a file system that only the target sees.
TEST_F(FilesOfTheTarget, InOtherNamespacesAreFoundByTheOutsidePid) {
  if (Child({"unshare", "-mpf", "true"}).Wait().status != 0)
    GTEST_SKIP() << "cannot make namespaces";
  Shell(
      "mkdir inside; mv main.c work.c inside; cd inside; gcc -O2 -g main.c work.c -o app;"
      "objcopy --only-keep-debug app app.dbg; strip app; objcopy --add-gnu-debuglink=app.dbg app;"
      "mkdir ../outside; mv * ../outside");
  for (const Setting setting : AllowedSettings()) {
    Use(setting);
    const uid_t user = InManner({}).user.value_or(0);
    const Child container(
        {"unshare", "-mpf", "--kill-child", "sh", "-ec",
         fmt::format("mount -t tmpfs none inside; cp outside/* inside; mount -t tmpfs none "
                     "outside; exec setpriv "
                     "--reuid {0} --regid {0} --clear-groups --pdeathsig keep inside/app",
                     user)},
        {.directory = Path("")});
    container.AwaitOutput("ready");
    const std::string pid = std::to_string(ChildrenNamed(container.pid(), "app").at(0));
    ASSERT_EQ(Stackpoll({pid, "-n", "20", "-r", "2000"}).status, 0);
    ExpectEveryStackStartsWith(CallsOfWork());
    EXPECT_THAT(SavedSource(), HasSubstr("// The loop."));
  }
}

TEST_F(FilesOfTheTarget, GeneratedCodeIsNamedFromItsPerfMap) {
  Shell("gcc -O2 -g jit.c -o app");
  for (const Setting setting : AllowedSettings()) {
    Use(setting);
    const auto target = StartTarget({Path("app")});
    const Json report = Attach(*target, briefly_);
    std::filesystem::remove("/tmp/perf-" + target->pid_text() + ".map");
    EXPECT_EQ(FunctionShare(MainGroup(report), "JS:*hot loop.js:1", "self"), 1);
    EXPECT_EQ(MainGroup(report)["incomplete_stacks"], 20);
  }
}

TEST_F(FilesOfTheTarget, WithAnyBytesInTheirNamesAndTextComeOutIntact) {
  const std::string odd = "a b\t\n\x1b[31m\xff\xc3\xa9 ";
  const std::string shown = "a b\t\n\x1b[31m\uFFFD\u00e9 ";
  std::filesystem::create_directory(Path(odd));
  const std::string text =
      ReplaceAll(ReadFile(Path("work.c")).value(), "The loop.", "\t\x1b[2J\xfe loop");
  WriteFile(Path(odd + "/work.c"), ReplaceAll(text, "\n", "\r\n"));
  Shell("gcc -O2 -g -w main.c a\\ b*/work.c -o app");
  // The thread is named after the file.
  const std::string program = Path(odd + "/" + odd);
  std::filesystem::rename(Path("app"), program);
  ForEachSetting({program}, {}, [&](const Json& report) {
    ExpectEveryStackStartsWith(CallsOfWork());
    const Json& main = MainGroup(report);
    EXPECT_EQ(main["name"], shown);
    EXPECT_EQ(Named(main["lines"], "function", "Spin")["file"], Path(shown + "/work.c"));
    EXPECT_EQ(Named(main["functions"], "function", "Work")["module"], Path(shown + "/" + shown));
    EXPECT_THAT(SavedSource(), HasSubstr("// \t\x1b[2J\xfe loop\n"));
    const std::string screen = Stackpoll({"report", "-v"}).out;
    EXPECT_EQ(screen.find_first_of("\x1b\r\t\xfe\xff"), std::string::npos) << screen;
  });
}

TEST_F(FilesOfTheTarget, ASourceThatIsNewerIsFlaggedAndAMovedOneIsFound) {
  Shell("mkdir old; cp main.c work.c old; gcc -O2 -g $PWD/old/*.c -o app; mv old new");
  ForEachSetting({Path("app")}, {},
                 [&](const Json&) { EXPECT_THAT(SavedSource(), Not(HasSubstr("The loop"))); });
  const Words moved = {"--source-map", "/nowhere=/", "--source-map", Path("old") + "/=new"};
  ForEachSetting({Path("app")}, moved, [&](const Json& report) {
    EXPECT_THAT(SavedSource(), HasSubstr("// The loop."));
    EXPECT_THAT(WarningCodes(report), Not(testing::Contains("stale-source")));
  });
  Shell("touch -d tomorrow new/work.c");
  ForEachSetting({Path("app")}, moved, [&](const Json& report) {
    EXPECT_THAT(Named(report["warnings"], "code", "stale-source")["message"],
                HasSubstr("old/work.c is newer than app"));
    EXPECT_EQ(std::ranges::count(WarningCodes(report), "stale-source"), 1);
  });
}

TEST_F(FilesOfTheTarget, SourceIsSavedOnlyFromRegularFilesThatItsOwnerCouldRead) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can read more than the target's owner";
  BuildApp();
  Use(Setting::kUnprivileged);
  const auto target = StartTarget({Path("app")});
  Use(Setting::kPtrace);
  Shell("cp work.c secret; chmod 600 secret");
  for (const char* trap :
       {"cp -p secret work.c", "ln -s secret work.c", "mkfifo work.c", "ln -s /dev/zero work.c"}) {
    Shell(std::string{"rm work.c; "} + trap);
    Attach(*target, briefly_);
    EXPECT_THAT(SavedSource(), Not(HasSubstr("The loop"))) << trap;
    EXPECT_THAT(SavedSource(), HasSubstr("Calls Work")) << trap;
  }
}

TEST_F(FilesOfTheTarget, SourceIsSavedWithTheRightsThatItsOwnerHasByThen) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can change its user";
  BuildApp();
  Shell("chmod 600 work.c");
  const auto profiler =
      StartStackpoll({"record", "-q", "--", "setpriv", "--reuid", "65534", "--regid", "65534",
                      "--clear-groups", "--pdeathsig", "KILL", "./app"});
  AwaitSamples(50);
  profiler->Terminate();
  EXPECT_THAT(SavedSource(), testing::AllOf(HasSubstr("Calls Work"), Not(HasSubstr("The loop"))));
}

TEST_F(FilesOfTheTarget, RootInAnotherRootFolderGetsOnlyPublicSourcesFromOurs) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can change its root folder";
  Shell("mkdir jail; gcc -O2 -g -static main.c work.c -o jail/app; chmod 600 work.c");
  Attach(*StartTarget({Which("chroot"), Path("jail"), "/app"}), briefly_);
  ExpectEveryStackStartsWith(CallsOfWork());
  EXPECT_THAT(SavedSource(), testing::AllOf(HasSubstr("Calls Work"), Not(HasSubstr("The loop"))));
}

// Everything that the loader does not read is fair game.
TEST_F(FilesOfTheTarget, ACorruptOneCostsOnlyItsOwnNames) {
  BuildAppWithLibrary();
  const std::string sound = ReadFile(Path("libwork.so")).value();
  const std::size_t unloaded = sound.find("GCC: (");
  ASSERT_LT(unloaded, sound.size());
  std::mt19937 random(5);
  const std::vector<Setting> settings = AllowedSettings();
  for (std::size_t i = 0; i < 30; ++i) {
    Use(settings[i % settings.size()]);
    std::string damaged = sound;
    // The section headers and the symbols are in the last 4 KB.
    const std::size_t span = i % 2 == 0 ? 4000 : sound.size() - unloaded;
    for (std::size_t j = 0; j < span / 50; ++j) {
      damaged[sound.size() - 1 - random() % span] = static_cast<char>(random());
    }
    WriteFile(Path("libwork.so"), damaged);
    const Json report = Attach(*StartTarget({Path("app")}), briefly_);
    EXPECT_EQ(LineShare(MainGroup(report)["lines"], "main.c",
                        LineWith("tests/targets/lines/main.c", "Calls Work")),
              1)
        << i;
  }
}

TEST_F(FilesOfTheTarget, OneThatIsCutShortMeanwhileDoesNotCrashTheProfiler) {
  BuildAppWithLibrary();
  const auto target = StartTarget({Path("app")});
  const auto profiler = StartStackpoll({target->pid_text(), "-q", "-d", "1m", "-r", "5000"});
  AwaitSamples(1);
  target->Signal(SIGSTOP);
  Shell(": >libwork.so; sleep 0.05");
  target->Signal(SIGCONT);
  EXPECT_EQ(target->Wait().status, 128 + SIGBUS);
  EXPECT_EQ(profiler->Wait().status, 0);
  EXPECT_GT(FunctionShare(MainGroup(ReportJson()), "Spin"), 0);
}

TEST_F(FilesOfTheTarget, AreStillSymbolizedAfterTheHelperHasDied) {
  const auto target = StartTarget({"shares", "loads-library"},
                                  {.environment = {"PLUGIN=" + Built("tests/libplugin.so")}});
  const auto profiler = StartStackpoll({target->pid_text(), "-q", "-d", "1m"});
  AwaitSamples(1);
  kill(ChildrenNamed(profiler->pid(), "sp-naming").at(0), SIGKILL);
  target->Signal(SIGUSR1);
  AwaitSamples(200);
  ASSERT_EQ(profiler->Terminate().status, 0);
  const Json report = ReportJson();
  EXPECT_GT(LineShare(MainGroup(report)["lines"], "tests/targets/plugin.cc", "plugin's loop"), 0);
  EXPECT_THAT(WarningCodes(report), Not(testing::Contains("unreadable-module")));
}

}  // namespace
}  // namespace stackpoll::test
