// The analysis, on profiles whose every sample is chosen.
#include "tests/support/matchers.h"
#include "tests/support/sketching.h"

namespace stackpoll::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Analyzing : public Sketching {};

TEST_F(Analyzing, ChargesLibrariesToTheLineThatCalledThem) {
  Repeat(10, {sketch_.Stack({{.function = "_start"},
                             Line("main", "/home/me/a.cu", 9),
                             Line("solve", "/home/me/vendor/x.h", 5),
                             Line("sort", "/usr/include/c++/12/bits/stl_algo.h", 7),
                             {.function = "cudaMemcpy", .cuda_call = true},
                             {.function = "internal"},
                             {.module = "/usr/lib/libc.so.6", .function = "memcpy"}})});
  EXPECT_THAT(ShownFunctions({}), ElementsAre("main", "solve"));
  EXPECT_THAT(ShownFunctions({.library_globs = {"vendor/*"}}), ElementsAre("main"));
  EXPECT_THAT(ShownFunctions({.own_globs = {"libc.so*"}}), ElementsAre("main", "memcpy", "solve"));
  EXPECT_EQ(ShownFunctions({.all_frames = true}).size(), 7);
  EXPECT_EQ(ShownFunctions({.library_globs = {"*"}}).size(), 7) << "the boundary gives way";
  const Json report = Result();
  EXPECT_EQ(Fraction(Named(MainGroup(report)["lines"], "function", "solve")["self"]), 1);
  EXPECT_EQ(FunctionShare(MainGroup(report), "memcpy", "self"), 1);
}

TEST_F(Analyzing, TheTrunkTakesOneRowOfText) {
  const auto under_trunk = [&](int line) {
    return sketch_.Stack({Line("main", "a.c", 1), Line("run", "a.c", 2), Line("loop", "a.c", 3),
                          Line("work", "a.c", line)});
  };
  Repeat(100, {under_trunk(10), under_trunk(11)});
  const std::string text = FormatByLine(Analyze(sketch_.Finish(), {}), {});
  EXPECT_THAT(text, testing::AllOf(HasSubstr("a.c:3 "), Not(HasSubstr("a.c:2 ")),
                                   Not(HasSubstr("a.c:1 "))));
  EXPECT_EQ(MainGroup(Result())["lines"].size(), 5);
}

TEST_F(Analyzing, AnIncompleteStackStaysInTheDenominator) {
  for (int i = 0; i < 100; ++i) {
    sketch_.Instant();
    sketch_.Sample(main_, i % 4 == 0 ? kNoId : At("f", 1), state::kCpu, i % 4 != 0);
  }
  const Json report = Result();
  EXPECT_EQ(FunctionShare(MainGroup(report), "f"), 0.75);
  EXPECT_EQ(MainGroup(report)["incomplete_stacks"], 25);
  EXPECT_THAT(WarningCodes(report), ElementsAre("incomplete-stacks"));
  EXPECT_THAT(WarningText(report, "incomplete-stacks"), HasSubstr("25 could not be read at all"));
}

TEST_F(Analyzing, CodeIsBlamedOnlyForStacksThatWereRead) {
  for (int i = 0; i < 100; ++i) {
    sketch_.Instant();
    sketch_.Sample(main_, i == 0 ? kNoId : At("f", 1), state::kCpu, i % 4 != 0);
  }
  EXPECT_THAT(WarningText(Result(), "incomplete-stacks"), HasSubstr("caller could not be found"));
}

TEST_F(Analyzing, LatenessWidensIntervalsOnlyWhenItCouldMatter) {
  Repeat(990, {At("f", 1), At("g", 2)});
  Repeat(10, {At("f", 1), At("g", 2)}, 200'000);
  EXPECT_THAT(WarningCodes(Result()), IsEmpty());
  sketch_.rows().run.missed = 250;
  const Json report = Result();
  EXPECT_THAT(WarningCodes(report), ElementsAre("late-samples"));
  EXPECT_NEAR(MainGroup(report)["lines"][0]["total"]["low"], 0.4691 - 260.0 / 1250, 1e-4);
}

TEST_F(Analyzing, AFewMissedInstantsWidenIntervalsWithoutAWarning) {
  Repeat(1000, {At("f", 1), At("g", 2)});
  sketch_.rows().run.missed = 10;
  const Json report = Result();
  EXPECT_THAT(WarningCodes(report), IsEmpty());
  EXPECT_NEAR(MainGroup(report)["lines"][0]["total"]["low"], 0.4691 - 10.0 / 1010, 1e-4);
}

// Two stretches of work and a sleep take a third each, and a tenth of all time is in doubt.
TEST_F(Analyzing, TheTimeAroundSleepsWidensLinesButNotStatesOrTheirCaller) {
  const auto add = [&](const char* function, std::string_view state) {
    sketch_.Instant();
    sketch_.builder().AddSample(
        {.thread = main_,
         .stack = sketch_.Stack({Line("main", "a.c", 1), Line(function, "a.c", 2)}),
         .state = std::string{state},
         .complete = true,
         .blur = state == state::kCpu ? 12 : 0});
  };
  for (int i = 0; i < 1200; ++i) {
    add("parse", state::kCpu);
    add("reply", state::kCpu);
    add("nap", i % 2 == 0 ? state::kCpu : state::kBlocked);
  }
  const Json report = Result();
  const auto total = [&](const char* function) {
    return Named(MainGroup(report)["functions"], "function", function)["total"];
  };
  constexpr double kLow = 0.3181;  // Wilson's bounds for a third.
  constexpr double kHigh = 0.3489;
  EXPECT_NEAR(total("parse")["low"], kLow - 0.1, 1e-4);
  EXPECT_NEAR(total("parse")["high"], kHigh + 0.1 * 0.4, 1e-4);
  EXPECT_NEAR(total("nap")["low"], kLow - 0.1 * 0.8, 1e-4);
  EXPECT_NEAR(total("nap")["high"], kHigh + 0.1, 1e-4);
  EXPECT_GT(total("main")["low"], 0.998);
  const Json& blocked = MainGroup(report)["states"]["blocked"];
  EXPECT_LT(blocked["high"].get<double>() - blocked["low"].get<double>(), 0.025);
  EXPECT_NEAR(Analyze(sketch_.Finish(), {}).whole_run.at(0).total.low, 0.999 - 0.1, 1e-3);
  EXPECT_THAT(WarningText(report, "late-samples"), HasSubstr("come to 10.0 points"));
}

// The pool has 20 more threads at a tenth of all instants, and half of those instants were missed.
TEST_F(Analyzing, MissedInstantsMayHaveBeenAPoolsCrowdedOnes) {
  std::vector<Id> pool(21);
  for (Id& thread : pool) thread = sketch_.Thread("pool");
  const auto in = [&](const char* function) {
    return sketch_.Stack({Line("Work", "a.c", 1), Line(function, "a.c", 2)});
  };
  for (int i = 0; i < 19'000; ++i) {
    Repeat(1, {At("main", 9)});
    sketch_.Sample(pool[0], in("Steady"));
    if (i % 19 != 0) continue;
    for (const Id thread : std::span{pool}.subspan(1)) sketch_.Sample(thread, in("Burst"));
  }
  sketch_.rows().run.missed = 1000;
  const Json report = Result();
  const Json& group = Named(report["groups"], "name", "pool");
  const Json& burst = Named(group["functions"], "function", "Burst")["total"];
  EXPECT_NEAR(Fraction(burst), 20.0 / 39, 1e-6);
  EXPECT_GT(burst["high"], 2.0 / 3);
  EXPECT_THAT(report["warnings"][0]["message"].dump(),
              testing::AllOf(HasSubstr("by 5.0 points"), HasSubstr("in pool, whose number")));

  // Too few to matter to a steady group.
  sketch_.rows().run.missed = 90;
  const Json few = Result();
  EXPECT_THAT(WarningCodes(few), ElementsAre("late-samples"));
  const Json& functions = Named(few["groups"], "name", "pool")["functions"];
  EXPECT_GT(Named(functions, "function", "Burst")["total"]["high"], 21'800.0 / 40'890 + 0.01);
}

TEST_F(Analyzing, SaysWhenSharesDrift) {
  Repeat(500, {At("f", 1), At("f", 1), At("g", 2)});
  EXPECT_THAT(WarningCodes(Result()), IsEmpty());
  Repeat(500, {At("f", 1), At("g", 2), At("g", 2)});
  EXPECT_THAT(WarningCodes(Result()), ElementsAre("drift"));
}

TEST_F(Analyzing, GroupsByNameAndEntryAndLeavesOutTheProfilersThreads) {
  const std::vector<std::pair<Id, Id>> others = {{sketch_.Thread("pool-1"), At("Work", 1)},
                                                 {sketch_.Thread("pool-12"), At("Work", 1)},
                                                 {sketch_.Thread("pool-3"), At("Log", 2)},
                                                 {sketch_.Thread("agent"), At("Agent", 3)}};
  sketch_.rows().threads.back().profiler = true;
  for (int i = 0; i < 100; ++i) {
    Repeat(1, {At("main", 9)});
    for (const auto& [thread, stack] : others) sketch_.Sample(thread, stack);
  }
  const Json report = Result();
  ASSERT_EQ(report["groups"].size(), 3);
  const Json& workers = Named(report["groups"], "name", "pool (Work)");
  EXPECT_EQ(workers["lines"][0]["total"]["hits"], 200);
  EXPECT_EQ(workers["lines"][0]["total"]["n"], 100);
  EXPECT_EQ(Named(report["whole_run"], "name", "Work")["total"]["hits"], 100);
}

TEST_F(Analyzing, BriefThreadsThatWereSeenOnlyInLibcJoinTheirNamesakes) {
  const Id helper = sketch_.Thread("solver");
  for (const char* function : {"free", "madvise", "Work", "start_thread"}) {
    const auto in = [&](const std::string& name) {
      return sketch_.Stack(
          {{.module = name == "Work" ? "" : "/usr/lib/libc.so.6", .function = name}});
    };
    Repeat(1, {At("main", 1)});
    sketch_.Sample(helper, in("timer_helper"));
    sketch_.Sample(sketch_.Thread("solver"), in(function));
  }
  const Json groups = Result()["groups"];
  EXPECT_EQ(groups.size(), 3);
  EXPECT_EQ(Named(groups, "entry", "Work")["threads"], 4);
}

TEST_F(Analyzing, BriefThreadsAreNotSortedByATailCall) {
  const std::vector<Words> lives = {{"Task"}, {"Tail"}, {"Task"}, {"Other"}, {"Task", "Tail"}};
  for (const Words& life : lives) {
    const Id thread = sketch_.Thread("solver");
    for (const std::string& function : life) {
      Repeat(1, {At("main", 1)});
      sketch_.Sample(thread, At(function, 1));
    }
  }
  const Json groups = Result()["groups"];
  EXPECT_EQ(groups.size(), 3);
  EXPECT_EQ(Named(groups, "entry", "Task")["threads"], 4);
  EXPECT_EQ(FunctionShare(Named(groups, "entry", "Task"), "Tail"), 0.4);
  EXPECT_EQ(Named(groups, "entry", "Other")["threads"], 1);
}

TEST_F(Analyzing, APoolsWorkerDoesNotLinkTheEntriesOfBriefThreads) {
  const Id worker = sketch_.Thread("solver");
  for (const char* task : {"Load", "Solve", "Solve", "Store"}) {
    Repeat(1, {At("main", 1)});
    sketch_.Sample(worker, At(task, 1));
    sketch_.Sample(sketch_.Thread("solver"), At(task, 1));
  }
  const Json groups = Result()["groups"];
  EXPECT_EQ(Named(groups, "entry", "Load")["threads"], 1);
  EXPECT_EQ(Named(groups, "entry", "Store")["threads"], 1);
}

TEST_F(Analyzing, WeightsBatchesByTracedTimeAndNotBySamples) {
  Repeat(100, {At("main", 9)});
  const Id kernel = AddGpu({30, 10});
  sketch_.rows().pc_samples = {{0, kernel, At("kernel", 1), "wait", 10},
                               {1, kernel, At("kernel", 2), "wait", 3000},
                               {1, kernel, At("kernel", 2), "math", 1000}};
  const Json lines = Result()["gpus"][0]["kernels"][0]["lines"];
  EXPECT_EQ(lines[0]["line"], 1);
  EXPECT_DOUBLE_EQ(Fraction(lines[0]["total"]), 0.75);
  EXPECT_FALSE(lines[0]["total"].contains("hits"));
  EXPECT_DOUBLE_EQ(Fraction(lines[1]["stalls"]["math"]), 0.25);
}

TEST_F(Analyzing, ASeparateFunctionJoinsItsKernelOnlyIfThatIsCertain) {
  Repeat(100, {At("main", 9)});
  const Id kernel = AddGpu({10, 10});
  const Id function = sketch_.builder().InternOperation(operation_kind::kFunction, "helper");
  sketch_.rows().pc_samples = {{1, kernel, At("kernel", 1), "wait", 60},
                               {1, function, At("helper", 2), "wait", 40}};
  const Json alone = Result()["gpus"][0];
  EXPECT_DOUBLE_EQ(
      Fraction(Named(alone["kernels"][0]["functions"], "function", "helper")["in_kernel"]), 0.4);

  sketch_.rows().batch_times.push_back(
      {0, sketch_.builder().InternOperation(operation_kind::kKernel, "other"), 5});
  const Json shared = Result()["gpus"][0];
  EXPECT_EQ(shared["kernels"][0]["functions"].size(), 1);
  EXPECT_DOUBLE_EQ(Fraction(shared["device_functions"][0]["of_pc_samples"]), 0.4);
}

TEST_F(Analyzing, AnEmptyProfileIsReportedAsThat) {
  EXPECT_THAT(WarningCodes(Result()), ElementsAre("no-samples"));
  EXPECT_THAT(FormatByLine(Analyze(sketch_.Finish(), {}), {}), HasSubstr("0 samples"));
}

TEST_F(Analyzing, JsonHasNullForTheUnknownAndOnlyUtf8) {
  Repeat(2,
         {sketch_.Stack({{.address = 16}}), sketch_.Stack({Line("caf\xe9", "/home/me/a.c", 0)})});
  const Json report = Result();
  const Json& lines = MainGroup(report)["lines"];
  EXPECT_TRUE(Named(lines, "function", "caf\uFFFD")["line"].is_null());
  EXPECT_THAT(lines, Contains(testing::Truly([](const Json& line) {
                return line["file"].is_null() && line["function"].is_null() && line["offset"] == 16;
              })));
  EXPECT_TRUE(report["processes"][0]["rank"].is_null());
}

}  // namespace
}  // namespace stackpoll::test
