// Runs a test on each engine, and on ptrace as an unprivileged user.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "profile/profile.h"
#include "tests/support/end_to_end.h"

namespace stackpoll::test {

enum class Setting {
  kAuto,
  kPerf,  // Without real-time priority, which it must not need.
  kPtrace,
  kUnprivileged,  // Both the target and stackpoll.
};

std::string NameOf(Setting setting);

class WithSetting : public EndToEnd {
 protected:
  // Returns what this machine lacks for it, if anything. Earlier targets keep their user.
  std::optional<std::string> Use(Setting setting);

  Setting setting() const { return setting_; }
  bool UsesPtrace() const {
    return setting_ == Setting::kPtrace || setting_ == Setting::kUnprivileged;
  }

  // The settings that this machine allows, for a test whose set-up is too slow to repeat.
  std::vector<Setting> AllowedSettings();

  // The frames of each sample of the main thread in stackpoll.db, innermost first.
  struct Stack {
    std::vector<FrameRow> frames;
    SampleRow run;
  };
  std::vector<Stack> MainStacks() const;

 private:
  Setting setting_ = Setting::kAuto;
};

class OnEachEngine : public WithSetting, public testing::WithParamInterface<Setting> {
 protected:
  void SetUp() override {
    if (const auto lack = Use(GetParam())) GTEST_SKIP() << *lack;
  }
};

#define INSTANTIATE_ON(Suite, ...)                                  \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::Values(__VA_ARGS__), \
                           [](const auto& test) { return NameOf(test.param); })

#define INSTANTIATE_ON_EACH_ENGINE(Suite) \
  INSTANTIATE_ON(Suite, Setting::kPerf, Setting::kPtrace, Setting::kUnprivileged)

// For the targets on which `auto` mixes the two.
#define INSTANTIATE_ON_EACH_ENGINE_AND_AUTO(Suite) \
  INSTANTIATE_ON(Suite, Setting::kAuto, Setting::kPerf, Setting::kPtrace, Setting::kUnprivileged)

// Ends the target with SIGTERM, expects it to exit with 0, and returns the numbers that it printed.
std::vector<double> FinishUnharmed(Child& target);

}  // namespace stackpoll::test
