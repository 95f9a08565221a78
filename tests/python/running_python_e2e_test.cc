// Python frames, read while the thread runs on.
#include <fmt/format.h>

#include <map>
#include <set>

#include "process/process.h"
#include "tests/support/engines.h"
#include "tests/support/files.h"
#include "tests/support/pythons.h"

namespace stackpoll::test {
namespace {

class QuickPython : public OnEachEngine {
 protected:
  std::unique_ptr<Child> Run(const std::string& python, const char* program,
                             Words arguments = {}) const {
    std::filesystem::permissions(Path("."), std::filesystem::perms::all);
    std::filesystem::copy_file(Source(kPythonPrograms), Path("programs.py"),
                               std::filesystem::copy_options::skip_existing);
    arguments.insert(arguments.begin(), {python, Path("programs.py"), program});
    return StartTarget(arguments);
  }

  // The truth is from a timer in the program. The functions call no others.
  Json ExpectOwnTimersShares(const std::string& python, const char* program, const Words& functions,
                             int samples) {
    const std::string build =
        fmt::format("cc -O2 -shared -fPIC $({}-config --includes) -o {} {}", python,
                    Path("timer.so"), Source("tests/targets/python/own_timer.c"));
    const Outcome built = Child({"/bin/sh", "-c", build}).Wait();
    EXPECT_EQ(built.status, 0) << built.err;
    const auto target = Run(python, program, {Path("timer.so")});
    const std::string count = std::to_string(samples);
    const Json report = Attach(*target, {"-n", count, "-r", count, "--own", "*.py"});
    const std::vector<double> truth = FinishUnharmed(*target);
    const double trials = 1 / (1.0 / samples + 1 / truth.at(functions.size()));
    for (std::size_t i = 0; i < functions.size(); ++i) {
      EXPECT_NEAR(FunctionShare(MainGroup(report), functions[i]), truth[i],
                  FourSigma(truth[i], trials))
          << functions[i];
    }
    return report;
  }
};
INSTANTIATE_ON_EACH_ENGINE_AND_AUTO(QuickPython);

// A stop would find it in the call three times in four.
TEST_P(QuickPython, IsNotDrawnToASystemCall) {
  ExpectOwnTimersShares("/usr/bin/python3", "quick_calls", {"makes_a_call", "computes"}, 1000);
}

using SleepingPython = QuickPython;
INSTANTIATE_ON(SleepingPython, Setting::kAuto);

// The short sleep often ends while its frames are being read.
TEST_P(SleepingPython, HasAShortSleepToldFromALongOne) {
  constexpr int kSamples = 3000;
  const auto target = Run("/usr/bin/python3", "two_sleeps");
  const Json report = Attach(*target, {"-n", std::to_string(kSamples), "-r", "1000"});
  const double truth = FinishUnharmed(*target).at(0);
  EXPECT_NEAR(FunctionShare(MainGroup(report), "sleeps_briefly"), truth,
              FourSigma(truth, kSamples));
}

using RunningPython = QuickPython;
INSTANTIATE_ON(RunningPython, Setting::kAuto, Setting::kPtrace);

// Its frames change many times during each read.
TEST_P(RunningPython, ShowsNoStackThatNeverExisted) {
  const std::map<std::string, std::int64_t> calling_lines = {
      {"left", LineWith(kPythonPrograms, "Goes left")},
      {"right", LineWith(kPythonPrograms, "Goes right")},
      {"left_inner", LineWith(kPythonPrograms, "Calls the left leaf")},
      {"right_inner", LineWith(kPythonPrograms, "Calls the right leaf")},
      {"alternates", LineWith(kPythonPrograms, "The outermost line")}};
  for (const std::string& python : Pythons()) {
    SCOPED_TRACE(python);
    std::filesystem::remove(Path("stackpoll.db"));
    Attach(*Run(python, "alternates"), {"-n", "400", "-r", "1000"});
    std::set<std::string> seen;
    for (Stack& stack : MainStacks()) {
      std::erase_if(stack.frames, [](const FrameRow& frame) { return !frame.python; });
      for (std::size_t i = 0; i + 1 < stack.frames.size(); ++i) {
        const auto line = calling_lines.find(stack.frames[i].function);
        if (line == calling_lines.end()) continue;
        seen.insert(line->first);
        EXPECT_EQ(stack.frames[i + 1].line, line->second) << line->first;
      }
    }
    EXPECT_EQ(seen.size(), calling_lines.size());
  }
}

// The line itself takes microseconds. Without a stop to confirm it, a call would count for the line
// until one of every sixteenth instant's found it.
TEST_P(RunningPython, FindsACallFromASecondPlaceAtOnce) {
  double own = 0;
  double all = 0;
  for (int i = 0; i < 3; ++i) {
    const Json report =
        Attach(*Run("/usr/bin/python3", "second_place"), {"-n", "700", "-r", "1000"});
    for (const Json& line : MainGroup(report)["lines"]) {
      if (line["line"] != LineWith(kPythonPrograms, "The second place")) continue;
      own += line["self"]["hits"].get<double>();
      all += line["total"]["hits"].get<double>();
    }
  }
  EXPECT_LT(own / all, 0.01 + FourSigma(0.01, all) + 3 / all);
}

TEST_P(RunningPython, FindsAQuickGeneratorAsOftenAsItRuns) {
  const Json report = ExpectOwnTimersShares("/usr/bin/python3", "generates", {"squares"}, 500);
  EXPECT_GT(FunctionShare(MainGroup(report), "generates"), 0.99);
}

// Its calls last for less than a read does, and reads alone put their time on their callers.
TEST_P(RunningPython, FindsAQuickCallOfTheStandardLibraryAsOftenAsItRuns) {
  for (const std::string& python : Pythons()) {
    if (!Contains(python, "3.10") && !Contains(python, "3.12")) continue;
    SCOPED_TRACE(python);
    ExpectOwnTimersShares(python, "rounds_decimals",
                          {Contains(python, "3.10") ? "__new__" : "Decimal.__new__"}, 500);
  }
}

using PlainPython = QuickPython;
INSTANTIATE_ON(PlainPython, Setting::kAuto, Setting::kPtrace);

TEST_P(PlainPython, IsSeldomStopped) {
  const auto target = Run("/usr/bin/python3", "quick_calls");
  const auto stops = [&] { return Process(target->pid()).ReadStatus(target->pid()).sleeps; };
  const std::uint64_t before = stops();
  Attach(*target, {"-n", "2000", "-r", "1000"});
  EXPECT_LT(stops() - before, 2000 / 4);
}

}  // namespace

}  // namespace stackpoll::test
