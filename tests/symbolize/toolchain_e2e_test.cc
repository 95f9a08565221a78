// The same lines come out of every compiler, linker and way of storing debug information.
#include <fmt/format.h>

#include "base/text.h"
#include "tests/support/local_port.h"
#include "tests/support/workshop.h"

namespace stackpoll::test {
namespace {

struct Recipe {
  std::string name;
  Words tools;
  std::string script;  // Makes ./app. $C stands for the options and the two sources.
  Words options = {};  // For stackpoll.
};

const std::string split_off = "objcopy --only-keep-debug app app.dbg; strip app; ";
const std::string by_build_id =
    "id=$(readelf -n app | sed -n 's/.*Build ID: //p'); d=ids/.build-id/$(echo $id | cut -c-2); "
    "mkdir -p $d; mv app.dbg $d/$(echo $id | cut -c3-).debug; ";
const std::string with_dwz = "gcc $C; cp app twin; dwz -m shared.dwz -M shared.dwz app twin; ";

std::vector<Recipe> Recipes() {
  return {
      {"gcc", {}, "gcc $C"},
      {"gcc_unoptimised", {}, "gcc $C -O0"},
      {"clang", {"clang"}, "clang $C"},
      {"gold", {"ld.gold"}, "gcc $C -fuse-ld=gold"},
      {"lld", {"clang", "ld.lld"}, "clang $C -fuse-ld=lld"},
      {"mold", {"mold"}, "gcc $C -fuse-ld=mold"},
      {"not_pie", {}, "gcc $C -fno-pie -no-pie"},
      {"static", {}, "gcc $C -static"},
      {"static_pie", {}, "gcc $C -static-pie"},
      {"gcc_lto", {}, "gcc $C -flto -fno-ipa-pure-const"},
      {"clang_lto", {"clang", "ld.lld"}, "clang $C -flto=thin -fuse-ld=lld"},
      {"discarded_code", {}, "gcc $C -DWITH_UNUSED -ffunction-sections -Wl,--gc-sections"},
      {"dwarf_4_and_5", {}, "gcc -O2 -gdwarf-4 -c work.c; gcc -O2 -gdwarf-5 main.c work.o -o app"},
      {"dwarf_64", {}, "gcc $C -gdwarf64"},
      {"gcc_dwo", {}, "gcc $C -gsplit-dwarf"},
      {"gcc_dwo_4", {}, "gcc $C -gsplit-dwarf -gdwarf-4"},
      {"clang_dwo",
       {"clang"},
       "clang -O2 -g -gsplit-dwarf -c main.c work.c; clang main.o work.o -o app"},
      {"moved_dwo", {}, "gcc $C -gsplit-dwarf; mkdir away; mv *.dwo away", {"--debug-dir", "away"}},
      {"gcc_dwp_4", {"dwp"}, "gcc $C -gsplit-dwarf -gdwarf-4; dwp -o app.dwp *.dwo; rm *.dwo"},
      {"clang_dwp",
       {"clang", "llvm-dwp"},
       "clang -O2 -g -gsplit-dwarf -ffunction-sections -c main.c work.c; clang main.o work.o -o "
       "app; "
       "llvm-dwp -o app.dwp *.dwo; rm *.dwo"},
      {"zlib", {}, "gcc $C -gz"},
      {"zlib_gnu", {}, "gcc $C; objcopy --compress-debug-sections=zlib-gnu app"},
      {"zstd",
       {},
       "gcc $C; objcopy --compress-debug-sections=zstd app; readelf -t app | grep ZSTD"},
      {"debuglink", {}, "gcc $C; " + split_off + "objcopy --add-gnu-debuglink=app.dbg app"},
      {"debuglink_without_id",
       {},
       "gcc $C -Wl,--build-id=none; " + split_off + "objcopy --add-gnu-debuglink=app.dbg app"},
      {"debuglink_behind_a_stale_file",
       {},
       "gcc $C; " + split_off +
           "objcopy --add-gnu-debuglink=app.dbg app; mkdir .debug; mv app.dbg .debug; "
           "gcc $C -DWORK=Work -DSPIN=Stale -o app.dbg"},
      {"separate_debug_frame",
       {},
       "gcc $C -fno-asynchronous-unwind-tables; " + split_off +
           "objcopy --add-gnu-debuglink=app.dbg app"},
      {"build_id_folder", {}, "gcc $C; " + split_off + by_build_id, {"--debug-dir", "ids"}},
      {"dwz", {"dwz"}, with_dwz + "readelf -S app | grep gnu_debugalt"},
      {"dwz_moved",
       {"dwz"},
       with_dwz + split_off + by_build_id + "mv shared.dwz ids",
       {"--debug-dir", "ids"}},
  };
}

class Toolchains : public Workshop {
 protected:
  void Build(const std::string& script) const {
    Shell("C='-O2 -g main.c work.c -o app'; " + script);
  }

  void ExpectEverywhere(const Words& command, const std::vector<Expected>& frames,
                        const Words& options = {}) {
    ForEachSetting(command, options, [&](const Json&) { ExpectEveryStackStartsWith(frames); });
  }
};

class EveryBuild : public Toolchains, public testing::WithParamInterface<Recipe> {};
INSTANTIATE_TEST_SUITE_P(Of, EveryBuild, testing::ValuesIn(Recipes()),
                         [](const auto& test) { return test.param.name; });

TEST_P(EveryBuild, GivesTheSameLines) {
  if (const auto missing = Missing(GetParam().tools))
    GTEST_SKIP() << *missing << " is not installed";
  Build(GetParam().script);
  ExpectEverywhere({Path("app")}, CallsOfWork(), GetParam().options);
}

TEST_F(Toolchains, AProgramStartedThroughTheLoader) {
  Build("gcc $C");
  ExpectEverywhere({"/lib64/ld-linux-x86-64.so.2", Path("app")}, CallsOfWork());
}

TEST_F(Toolchains, Fortran) {
  SKIP_WITHOUT("gfortran");
  Shell("gfortran -O2 -g -fno-inline -fno-optimize-sibling-calls solver.f90 -o app");
  ExpectEverywhere({Path("app")}, {{"solver::work", "solver.f90", "The loop"},
                                   {"driver", "solver.f90", "Calls Work"}});
}

TEST_F(Toolchains, Rust) {
  SKIP_WITHOUT("rustc");
  for (const std::string mangling : {"", "-C symbol-mangling-version=v0"}) {
    Shell("rustc -O -g solver.rs -o app " + mangling);
    ExpectEverywhere({Path("app")}, {{"solver::inner::spin", "solver.rs", "The loop"},
                                     {"solver::inner::work", "solver.rs", "Calls Spin"},
                                     {"solver::main", "solver.rs", "Calls Work"}});
  }
}

TEST_F(Toolchains, MiniDebugInfoGivesNames) {
  SKIP_WITHOUT("xz");
  Build(
      "gcc $C; objcopy --only-keep-debug app mini; strip --strip-debug mini; xz mini; strip app; "
      "objcopy --add-section .gnu_debugdata=mini.xz app");
  ExpectEverywhere({Path("app")}, {{"Work"}, {"main"}});
}

TEST_F(Toolchains, StaleDebugFilesGiveNothing) {
  for (const std::string id : {"sha1", "none"}) {
    Build(fmt::format(
        "C=\"$C -Wl,--build-id={}\"; gcc $C; {} objcopy --add-gnu-debuglink=app.dbg app; "
        "gcc $C -DWORK=Work -DSPIN=Stale -o app.dbg",
        id, split_off));
    ExpectEverywhere({Path("app")}, {{""}, {""}});
  }
  Build(
      "gcc $C -gsplit-dwarf; cp app kept; gcc $C -gsplit-dwarf -DWORK=Work -DSPIN=Stale; mv kept "
      "app");
  ExpectEverywhere({Path("app")}, {{"Work", "work.c", "The loop"}, CallsOfWork().back()});
}

TEST_F(Toolchains, DebuginfodIsAskedOnlyWhenItsVariableIsSet) {
  SKIP_WITHOUT("debuginfod", "debuginfod-find");
  Build("gcc $C; " + split_off + "mkdir served; mv app.dbg served");
  const std::string port = LocalPort().number;
  const Child server({"debuginfod", "-F", "-p", port, "-d", ":memory:", Path("served")},
                     {.environment = {"DEBUGINFOD_URLS="}});
  const std::string urls = "DEBUGINFOD_URLS=http://127.0.0.1:" + port;
  const auto client = [&](const std::string& cache) {
    return ChildOptions{
        .environment = {urls, "DEBUGINFOD_CACHE_PATH=" + Path(cache), "no_proxy=*"}};
  };
  int attempt = 0;  // The client remembers a miss, so each attempt has a cache of its own.
  ASSERT_TRUE(Eventually([&] {
    return Child({"debuginfod-find", "debuginfo", Path("app")}, client(std::to_string(++attempt)))
               .Wait()
               .status == 0;
  }));

  for (const Setting setting : AllowedSettings()) {
    Use(setting);
    const auto target = StartTarget({Path("app")});
    ChildOptions options = client("cache-" + NameOf(setting));
    options.environment[0] = "DEBUGINFOD_URLS=";
    Attach(*target, {"-n", "20", "-r", "2000"}, options);
    ExpectEveryStackStartsWith({{""}, {""}});
    EXPECT_FALSE(std::filesystem::exists(Path("cache-" + NameOf(setting))));
    Attach(*target, {"-n", "20", "-r", "2000"}, client("cache-" + NameOf(setting)));
    ExpectEveryStackStartsWith(CallsOfWork());
  }
}

}  // namespace
}  // namespace stackpoll::test
