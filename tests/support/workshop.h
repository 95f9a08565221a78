// Builds small programs while a test runs, with whatever tools and options it is about.
#pragma once

#include "tests/support/engines.h"

namespace stackpoll::test {

class Workshop : public WithSetting {
 protected:
  // Puts the files of tests/targets/lines into the test's folder.
  void SetUp() override;

  // The first of the programs that is not installed.
  static std::optional<std::string> Missing(const Words& programs);

  // Runs a shell script in the test's folder. Throws if it fails.
  std::string Shell(const std::string& script) const;

  // Whether a stack has "function file:line" frames, for the lines that hold the given markers.
  struct Expected {
    std::string function;
    std::string file;
    std::string marker;
  };
  static std::vector<Expected> CallsOfWork();
  void ExpectEveryStackStartsWith(const std::vector<Expected>& expected) const;

  // Starts `command` under each setting in turn, samples it, and calls `check` with the report.
  void ForEachSetting(const Words& command, const Words& options,
                      const std::function<void(const Json&)>& check);
};

#define SKIP_WITHOUT(...) \
  if (const auto missing = Missing({__VA_ARGS__})) GTEST_SKIP() << *missing << " is not installed"

}  // namespace stackpoll::test
