#include "tests/support/workshop.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include "base/text.h"

namespace stackpoll::test {

void Workshop::SetUp() {
  umask(022);
  std::filesystem::permissions(Path(""), std::filesystem::perms::all);
  Shell(fmt::format("cp '{}'/* . && chmod a+r *", Source("tests/targets/lines")));
}

std::optional<std::string> Workshop::Missing(const Words& programs) {
  const auto missing = std::ranges::find(programs, "", Which);
  return missing != programs.end() ? std::optional{*missing} : std::nullopt;
}

std::string Workshop::Shell(const std::string& script) const {
  const Outcome outcome = Child({"/bin/sh", "-ec", script},
                                {.environment = {"DEBUGINFOD_URLS="}, .directory = Path("")})
                              .Wait();
  if (outcome.status != 0) throw std::runtime_error(script + " failed: " + outcome.err);
  return outcome.out;
}

std::vector<Workshop::Expected> Workshop::CallsOfWork() {
  return {{"Spin", "work.c", "The loop"},
          {"Work", "work.c", "Calls Spin"},
          {"main", "main.c", "Calls Work"}};
}

void Workshop::ExpectEveryStackStartsWith(const std::vector<Expected>& expected) const {
  Words wanted;
  for (const auto& [function, file, marker] : expected) {
    const int line = file.empty() ? 0 : LineWith("tests/targets/lines/" + file, marker);
    wanted.push_back(fmt::format("{} {}:{}", function, file, line));
  }
  for (const Stack& stack : MainStacks()) {
    Words found;
    for (const FrameRow& frame : stack.frames) {
      found.push_back(fmt::format("{} {}:{}", frame.function, BaseName(frame.file), frame.line));
    }
    found.resize(wanted.size());
    ASSERT_EQ(found, wanted);
    ASSERT_TRUE(stack.run.complete);
  }
}

void Workshop::ForEachSetting(const Words& command, const Words& options,
                              const std::function<void(const Json&)>& check) {
  for (const Setting setting : AllowedSettings()) {
    SCOPED_TRACE(NameOf(setting));
    Use(setting);
    Words arguments = options;
    if (std::ranges::count(options, "-n") == 0)
      arguments.insert(arguments.end(), {"-n", "20", "-r", "2000"});
    check(Attach(*StartTarget(command), arguments));
  }
}

}  // namespace stackpoll::test
