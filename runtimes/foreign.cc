#include "runtimes/foreign.h"

#include <fmt/format.h>

#include <array>

#include "base/text.h"

namespace stackpoll {
namespace {

constexpr auto kForeignRuntimes = std::to_array<ForeignRuntime>({
    {" libR R ", "[R interpreter]", "R's lines cannot be read; use Rprof() for those"},
    {" libpypy pypy ", "[PyPy interpreter]",
     "PyPy's lines cannot be read; run the program with CPython, or use cProfile or vmprof", true},
    {" libruby ruby ", "[Ruby interpreter]", "Ruby's lines cannot be read; use rbspy for those"},
    {" libperl perl ", "[Perl interpreter]",
     "Perl's lines cannot be read; use Devel::NYTProf for those"},
    {" libphp php ", "[PHP interpreter]", "PHP's lines cannot be read; use Xdebug for those"},
    {" libluajit luajit ", "[LuaJIT]", "LuaJIT's lines cannot be read; use `luajit -jp` for those",
     true},
    {" liblua lua ", "[Lua interpreter]", "Lua's lines cannot be read; use a profiler for Lua"},
    {" libtcl tclsh ", "[Tcl interpreter]",
     "Tcl's lines cannot be read; use its profiler package for those"},
    {" bash dash zsh ksh ", "[shell]",
     "a shell's lines cannot be read; `set -x`, with the time in PS4, shows those"},
    {" libnode node nodejs ", "[Node.js]",
     "JavaScript functions have names if node is started with --perf-basic-prof", true},
    {" libjvm ", "[Java VM]",
     "Java methods have names if `jcmd PID Compiler.perfmap` is run just before sampling", true},
    {" libcoreclr ", "[.NET runtime]",
     "methods have names if the program is started with DOTNET_PerfMapEnabled=1", true},
    {" libjulia ", "[Julia runtime]",
     "Julia's functions have names and lines if it is started with ENABLE_GDBLISTENER=1", true},
});

}  // namespace

const ForeignRuntime* ForeignRuntimeOf(std::string_view module) {
  std::string_view name = BaseName(module);
  name = name.substr(0, name.find_first_of(".-"));
  const std::string word =
      fmt::format(" {} ", name.substr(0, name.find_last_not_of("0123456789") + 1));
  const auto* found = std::ranges::find_if(kForeignRuntimes, [&](const ForeignRuntime& runtime) {
    return Contains(runtime.files, word);
  });
  return found != kForeignRuntimes.end() ? found : nullptr;
}

const ForeignRuntime* ForeignRuntimeWithRow(std::string_view row) {
  const auto* found = std::ranges::find(kForeignRuntimes, row, &ForeignRuntime::row);
  return found != kForeignRuntimes.end() ? found : nullptr;
}

}  // namespace stackpoll
