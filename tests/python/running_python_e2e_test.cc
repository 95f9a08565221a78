// Python frames, read while the thread runs on.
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
};
INSTANTIATE_ON_EACH_ENGINE_AND_AUTO(QuickPython);

// A stop would find it in the call three times in four.
TEST_P(QuickPython, IsNotDrawnToASystemCall) {
  constexpr int kSamples = 1000;
  const std::string build = "cc -O2 -shared -fPIC $(/usr/bin/python3-config --includes) -o " +
                            Path("timer.so") + " " + Source("tests/targets/python/own_timer.c");
  if (Child({"/bin/sh", "-c", build}).Wait().status != 0)
    GTEST_SKIP() << "no headers of Python 3.11 or later";
  const auto target = Run("/usr/bin/python3", "quick_calls", {Path("timer.so")});
  const Json report = Attach(*target, {"-n", std::to_string(kSamples), "-r", "1000"});
  const std::vector<double> truth = FinishUnharmed(*target);
  const double trials = 1 / (1.0 / kSamples + 1 / truth.at(2));
  EXPECT_NEAR(FunctionShare(MainGroup(report), "makes_a_call"), truth[0],
              FourSigma(truth[0], trials));
  EXPECT_NEAR(FunctionShare(MainGroup(report), "computes"), truth[1], FourSigma(truth[1], trials));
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

// py-spy stops the thread, which is fair where it makes no system call.
class BesideStops : public QuickPython {
 protected:
  void SetUp() override {
    QuickPython::SetUp();
    if (!std::filesystem::exists(spy_) || geteuid() != 0) GTEST_SKIP() << "no py-spy, or not root";
  }

  Json ExpectAsOften(const Child& target, const std::string& function,
                     const std::string& of_class = "") {
    constexpr int kSamples = 500;
    const Json report =
        Attach(target, {"-n", std::to_string(kSamples), "-r", "500", "--own", "*.py"});
    Child({spy_, "record", "-d", "1", "-r", "500", "-f", "raw", "-o", Path("spy"), "-p",
           target.pid_text()})
        .Wait();
    double all = 0;
    double inside = 0;
    const std::string stacks = ReadFile(Path("spy")).value();
    for (std::string_view rest = stacks; !rest.empty();) {
      const std::string_view row = TakeUntil(rest, '\n');
      const int count = ParseInteger<int>(row.substr(row.rfind(' ') + 1)).value();
      all += count;
      inside += Contains(row, ";" + function + " (") ? count : 0;
    }
    EXPECT_NEAR(FunctionShare(MainGroup(report), of_class + function), inside / all,
                FourSigma(inside / all, 1 / (1.0 / kSamples + 1 / all)));
    return report;
  }

 private:
  const std::string spy_ = Source("build/conda/bin/py-spy");
};
INSTANTIATE_ON(BesideStops, Setting::kAuto, Setting::kPtrace);

TEST_P(BesideStops, AQuickGeneratorIsFoundAsOften) {
  const Json report = ExpectAsOften(*Run("/usr/bin/python3", "generates"), "squares");
  EXPECT_GT(FunctionShare(MainGroup(report), "generates"), 0.99);
}

// Its calls last for less than a read does, and reads alone put their time on their callers.
TEST_P(BesideStops, AQuickCallOfTheStandardLibraryIsFoundAsOften) {
  for (const std::string& python : Pythons()) {
    if (!Contains(python, "3.10") && !Contains(python, "3.12")) continue;
    SCOPED_TRACE(python);
    ExpectAsOften(*Run(python, "rounds_decimals"), "__new__",
                  Contains(python, "3.10") ? "" : "Decimal.");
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
