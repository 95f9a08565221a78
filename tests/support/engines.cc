#include "tests/support/engines.h"

#include <sstream>

#include "base/error.h"
#include "profile/reader.h"
#include "sampler/perf/perf_events.h"

namespace stackpoll::test {

std::string NameOf(Setting setting) {
  constexpr std::array kNames = {"auto", "perf", "ptrace", "unprivileged"};
  return kNames.at(static_cast<std::size_t>(setting));
}

std::optional<std::string> WithSetting::Use(Setting setting) {
  constexpr uid_t kNobody = 65534;
  setting_ = setting;
  std::filesystem::remove(Path("stackpoll.db"));
  if (setting == Setting::kUnprivileged) {
    if (geteuid() != 0)
      return "only root can become another user, and the ptrace run is unprivileged";
    set_manner({.user = kNobody, .engine = "ptrace"});
    return std::nullopt;
  }
  set_manner({.engine = NameOf(setting), .real_time = setting != Setting::kPerf});
  try {
    if (setting != Setting::kPtrace) OpenIdleEvent(Process(getpid()));
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

std::vector<Setting> WithSetting::AllowedSettings() {
  std::vector<Setting> settings = {Setting::kPerf, Setting::kPtrace, Setting::kUnprivileged};
  std::erase_if(settings, [this](Setting setting) {
    const std::optional<std::string> lack = Use(setting);
    if (lack && setting == Setting::kPerf) NoteSkippedPart(*lack);
    return lack.has_value();
  });
  Use(Setting::kPtrace);
  return settings;
}

std::vector<WithSetting::Stack> WithSetting::MainStacks() const {
  const Profile profile = ReadProfile(Path("stackpoll.db"));
  std::vector<Stack> stacks;
  for (const SampleRow& run : profile.samples) {
    if (!profile.threads[Index(run.thread)].main) continue;
    Stack& stack = stacks.emplace_back(Stack{.run = run});
    for (const FrameRow* frame : FramesOf(profile, run.stack)) stack.frames.push_back(*frame);
  }
  if (stacks.empty()) throw std::runtime_error("the main thread has no samples");
  return stacks;
}

std::vector<double> FinishUnharmed(Child& target) {
  const Outcome outcome = target.Terminate();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  std::istringstream text(outcome.out.substr(outcome.out.find('\n') + 1));
  std::vector<double> numbers;
  for (double number = 0; text >> number;) numbers.push_back(number);
  return numbers;
}

}  // namespace stackpoll::test
