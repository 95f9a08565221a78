// Programs with a planted cause and a decoy: the verdict must name the planted line.
#include <csignal>
#include <thread>

#include "tests/support/engines.h"
#include "tests/support/pythons.h"

namespace stackpoll::test {
namespace {

constexpr const char* kPlantedNative = "tests/targets/planted.cc";
constexpr const char* kPlantedPython = "tests/targets/python/planted.py";

struct Plant {
  const char* program;
  const char* bound_by;
  const char* waiting;  // The markers of the first line of the chain, and of its last.
  const char* cause;
  bool guessed = false;
};

class Planted : public OnEachEngine {
 protected:
  Json Look(const Child& target) const { return Attach(target, {"-n", "300", "-r", "400"}); }

  std::unique_ptr<Child> RunPython(const char* program,
                                   const std::string& python = "/usr/bin/python3") const {
    std::filesystem::permissions(Path("."), std::filesystem::perms::all);
    std::filesystem::copy_file(Source(kPlantedPython), Path("planted.py"),
                               std::filesystem::copy_options::skip_existing);
    return StartTarget({python, Path("planted.py"), program});
  }

  void ExpectFound(const Child& target, const char* source, const Plant& plant) const {
    const Json report = Look(target);
    const std::string text = Stackpoll({"report"}).out;
    SCOPED_TRACE(text);
    std::filesystem::remove(Path("stackpoll.db"));
    const Json& verdict = report["verdict"];
    EXPECT_TRUE(plant.bound_by == nullptr || verdict["bound_by"] == plant.bound_by);
    EXPECT_EQ(verdict["top_line"]["line"], LineWith(source, plant.cause));
    ASSERT_FALSE(verdict["chain"].empty());
    EXPECT_EQ(verdict["chain"].front()["line"], LineWith(source, plant.waiting));
    EXPECT_EQ(verdict["chain"].back()["guessed"], plant.guessed);
    EXPECT_EQ(Named(report["groups"], "name",
                    verdict["chain"].back()["group"].get<std::string>())["idle"],
              false);
    EXPECT_LE(std::ranges::count(text, '\n'), 50);
  }
};
INSTANTIATE_ON(Planted, Setting::kAuto, Setting::kUnprivileged);

TEST_P(Planted, InNativeCode) {
  for (const Plant& plant : {Plant{"mutex", "lock", "Wants the mutex", "Holds the mutex"},
                             {"rwlock", "lock", "Wants the table", "Holds the table"},
                             {"join", nullptr, "// Joins", "Is joined"},
                             {"child", "workers", "Awaits its child", "Is awaited"},
                             {"pipe", "workers", "Reads the pipe", "Feeds the pipe"},
                             {"condition", "workers", "// Consumes", "// Produces", true},
                             {"sleep", "blocking", "// Sleeps", "// Sleeps"}}) {
    ExpectFound(*StartTarget({"planted", plant.program}), kPlantedNative, plant);
  }
}

TEST_P(Planted, InPython) {
  for (const Plant& plant : {Plant{"futures", "workers", "Awaits futures", "# Bills"},
                             {"two_pools", "workers", "Awaits the second", "# Bills", true},
                             {"processes", "workers", "Awaits a process", "# Bills"},
                             {"tool", "workers", "Awaits the tool", "Is the tool"},
                             {"consumer", "workers", "# Consumes", "# Produces", true},
                             {"gil", "gil", "Wants the GIL", "Keeps the GIL"},
                             {"call_of_everything", nullptr, "# Enriches", "# Enriches"}}) {
    ExpectFound(*RunPython(plant.program), kPlantedPython, plant);
  }
}

TEST_P(Planted, NamesNoPartyThatCouldBeEitherOfTwo) {
  const Json report = Look(*StartTarget({"planted", "unclear-condition"}));
  const Json& main = MainGroup(report);
  EXPECT_GT(Fraction(main["blocked_by"]["condition"]), 0.9);
  EXPECT_THAT(RowAt(main["lines"], kPlantedNative, "// Consumes")["waits_for"], testing::IsEmpty());
  EXPECT_THAT(report["verdict"]["text"][0], HasSubstr("no thread that can be named"));
}

TEST_P(Planted, TheCollectorOfEachPython) {
  for (const std::string& python :
       UsesPtrace() ? std::vector<std::string>{"/usr/bin/python3"} : Pythons()) {
    SCOPED_TRACE(python);
    std::filesystem::remove(Path("stackpoll.db"));
    const Json report = Attach(*RunPython("garbage", python), {"-n", "200", "-r", "500"});
    const double line =
        LineShare(MainGroup(report)["lines"], "planted.py", LineWith(kPlantedPython, "# Collects"));
    EXPECT_NEAR(FunctionShare(MainGroup(report), "[garbage collection]"), line, 0.05);
    EXPECT_EQ(report["verdict"]["top_line"]["function"], "[garbage collection]");
  }
}

TEST_P(Planted, TheGainComesTrue) {
  const auto slow = StartTarget({"planted", "join"});
  const auto mended = StartTarget({"planted", "join-mended"});
  const Json report = Attach(*slow, {"-n", "600", "-r", "300"});
  const double gain = FinishUnharmed(*slow).at(0) / FinishUnharmed(*mended).at(0);
  const double spared = 1 - 1 / gain;
  EXPECT_NEAR(1 - 1 / report["verdict"]["top_line"]["gain"]["times"].get<double>(), spared,
              FourSigma(spared, 600));
}

TEST_P(Planted, AStoppedProcessIsSaidToBeStopped) {
  const auto target = StartTarget({"planted", "sleep"});
  target->Signal(SIGSTOP);
  const Json verdict = Look(*target)["verdict"];
  EXPECT_EQ(verdict["bound_by"], "stopped");
  EXPECT_THAT(verdict["text"].dump(), HasSubstr("kill -CONT"));
}

}  // namespace
}  // namespace stackpoll::test
