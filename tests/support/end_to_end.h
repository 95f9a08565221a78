// Runs the real command on real processes, and reads its JSON as a user's program would.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <memory>

#include "base/files/temporary_directory.h"
#include "tests/support/child.h"
#include "tests/support/files.h"
#include "tests/support/matchers.h"
#include "tests/support/skips.h"

namespace stackpoll::test {

using Json = nlohmann::json;

class EndToEnd : public testing::Test {
 protected:
  std::string Path(std::string_view name) const { return directory_.path() / name; }

  // Starts a program in tests/ of the build, and waits until it prints "ready".
  std::unique_ptr<Child> StartTarget(Words command, ChildOptions options = {}) const;

  // These run in the test's own folder, where the profile is stackpoll.db.
  std::unique_ptr<Child> StartStackpoll(Words arguments, ChildOptions options = {}) const;
  Outcome Stackpoll(Words arguments, ChildOptions options = {}) const;
  Json ReportJson(Words arguments = {}) const;

  // Attaches, and returns the report. Throws if either step fails.
  Json Attach(const Child& target, Words arguments, ChildOptions options = {}) const;

  // Waits until a recording that is under way has committed that many samples.
  void AwaitSamples(int count) const;

  // How targets and stackpoll are run from now on.
  struct Manner {
    std::optional<uid_t> user;
    std::string engine;  // Empty for the default.
    bool real_time = true;
    bool large_rings = true;  // Or only the locked memory that users have by default.
  };
  void set_manner(Manner manner) { manner_ = std::move(manner); }

  // A built file, or its copy in the test's folder if the user may be unable to reach the build.
  std::string Reachable(const std::string& built) const;

  // Gives a child the user of the present manner.
  ChildOptions InManner(ChildOptions options) const;

 private:
  TemporaryDirectory directory_;
  Manner manner_;
};

// The first of `rows` whose `key` starts with `prefix`. Throws if there is none.
const Json& Named(const Json& rows, const std::string& key, std::string_view prefix);
const Json& MainGroup(const Json& report);

// The first row for the line of a file that holds `marker`. Throws if there is none.
const Json& RowAt(const Json& rows, std::string_view source_path, std::string_view marker);

// The `field` shares of the rows for one line of a file, added up.
double LineShare(const Json& rows, std::string_view source_path, int line,
                 const std::string& field = "total");
double LineShare(const Json& rows, std::string_view source_path, std::string_view marker,
                 const std::string& field = "total");
double FunctionShare(const Json& group, std::string_view prefix,
                     const std::string& field = "total");
double StateShare(const Json& group, const std::string& state);
double RunnableShare(const Json& group);
// In host code, with or without a core.
double AwakeShare(const Json& group);
double Fraction(const Json& share);

std::vector<std::string> WarningCodes(const Json& report);

// The message of the first warning with that code. Throws if there is none.
std::string WarningText(const Json& report, std::string_view code);

}  // namespace stackpoll::test
