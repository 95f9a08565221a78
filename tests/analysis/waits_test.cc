// Chains of waits, in profiles whose every sample is chosen.
#include "profile/waits.h"

#include <random>

#include "analysis/analysis.h"
#include "tests/support/sketching.h"

namespace stackpoll::test {
namespace {

FrameRow PythonLine(const std::string& function, const std::string& file, int line = 1) {
  return {.module = "/usr/bin/python3",
          .function = function,
          .file = file,
          .line = line,
          .python = true};
}

FrameRow TorchFunction(const std::string& function) {
  return {.module = "/env/site-packages/torch/lib/libtorch_cpu.so", .function = function};
}

class Waiting : public Sketching {
 protected:
  void Block(Id thread, Id stack, std::string_view wait, std::optional<Id> party = std::nullopt) {
    sketch_.builder().AddSample({.thread = thread,
                                 .stack = stack,
                                 .state = std::string{state::kBlocked},
                                 .complete = true,
                                 .wait = std::string{wait},
                                 .party = party});
  }

  // The kernel of AddGpu() runs at this many of every ten instants.
  void AddGpuBusyFor(Id tenths) {
    AddGpu({});
    std::erase_if(sketch_.rows().activity, [&](auto& row) { return row.instant % 10 >= tenths; });
  }
};

TEST_F(Waiting, AStarvedGpuLeadsToTheLoadersWorkers) {
  const Id worker = sketch_.Thread("pt_data_worker");
  const Id next = sketch_.Stack(
      {PythonLine("train", "/me/train.py", 15),
       PythonLine("_try_get_data", "/env/site-packages/torch/utils/data/dataloader.py")});
  const Id item = sketch_.Stack({PythonLine("train", "/me/train.py", 20)});
  const Id load = sketch_.Stack(
      {PythonLine("_worker_loop", "/env/site-packages/torch/utils/data/_utils/worker.py"),
       PythonLine("__getitem__", "/me/data.py", 40)});
  for (int i = 0; i < 1000; ++i) {
    sketch_.Instant();
    i % 10 < 4 ? sketch_.Sample(main_, item, state::kGpuWait) : Block(main_, next, "");
    Block(worker, load, wait_kind::kSleep);
  }
  AddGpuBusyFor(4);
  const Json report = Result();
  const Json& verdict = report["verdict"];
  EXPECT_THAT(verdict["text"][0], HasSubstr("The GPU is starved"));
  EXPECT_EQ(verdict["bound_by"], "workers");
  EXPECT_EQ(verdict["chain"][0]["line"], 15);
  EXPECT_EQ(verdict["top_line"]["line"], 40);
  EXPECT_NEAR(verdict["top_line"]["gain"]["times"], 2.5, 1e-9);
  EXPECT_EQ(Named(report["groups"], "name", "pt_data_worker")["idle"], false);
}

TEST_F(Waiting, TheTopLineAllowsForTheBlurOfTheThreadThatIsWaitedFor) {
  const Id worker = sketch_.Thread("worker");
  for (int i = 0; i < 4000; ++i) {
    sketch_.Instant();
    Block(main_, At("main", 1), wait_kind::kChild, worker);
    sketch_.builder().AddSample(
        {.thread = worker,
         .stack = sketch_.Stack({Line("work", "a.c", i % 5 < 3 ? 10 : 11 + i % 5)}),
         .state = std::string{state::kCpu},
         .complete = true,
         .blur = 10});
  }
  const Json top = Result()["verdict"]["top_line"];
  EXPECT_EQ(top["line"], 10);
  // Wilson's interval is [0.585, 0.615], and a tenth of each sample could be on the other side.
  EXPECT_NEAR(top["total"]["low"], 0.585 - 0.06, 0.001);
  EXPECT_NEAR(top["total"]["high"], 0.615 + 0.04, 0.001);
}

TEST_F(Waiting, AHostChangeGainsNoMoreThanTheGpuIsIdle) {
  Repeat(1000, {At("f", 1), At("f", 1), At("f", 1), At("f", 1), At("g", 2)});
  AddGpuBusyFor(5);
  EXPECT_NEAR(Result()["verdict"]["top_line"]["gain"]["times"], 2, 1e-9);
}

TEST_F(Waiting, AWaitForTheGpuIsNeverTheLineToRemove) {
  for (int i = 0; i < 1000; ++i) {
    sketch_.Instant();
    sketch_.Sample(main_, At("f", i % 10 < 6 ? 1 : 2), i % 10 < 6 ? state::kGpuWait : state::kCpu);
  }
  EXPECT_TRUE(Result()["verdict"]["top_line"]["gain"].is_null());
  AddGpuBusyFor(6);
  EXPECT_EQ(Result()["verdict"]["top_line"]["function"], "kernel");
}

TEST_F(Waiting, TheBackwardPassBelongsToItsLine) {
  const Id autograd = sketch_.Thread("pt_autograd");
  const Id backward =
      sketch_.Stack({PythonLine("train", "/me/train.py", 19),
                     TorchFunction("torch::autograd::Engine::execute_with_graph_task(int)")});
  const Id launch = sketch_.Stack(
      {TorchFunction("torch::autograd::Engine::thread_init(int)"), TorchFunction("at::mm()")});
  for (int i = 0; i < 200; ++i) {
    sketch_.Instant();
    Block(main_, backward, wait_kind::kCondition);
    sketch_.Sample(autograd, launch, state::kGpuWait);
  }
  const Id kernel = AddGpu({});
  sketch_.rows().launches.push_back({0, 1, launch, LaunchRow::kCertain});
  sketch_.rows().work.push_back({.operation = kernel, .launch = 0, .ns = 1000});
  const Json report = Result();
  EXPECT_EQ(Fraction(report["verdict"]["causes"]["gpu"]), 1);
  EXPECT_EQ(report["gpus"][0]["launched_by"][0]["line"], 19);
  EXPECT_EQ(report["verdict"]["top_line"]["line"], 19);
}

TEST_F(Waiting, AWorkerWithNoCodeOfTheUsersIsShownByWhereItWorks) {
  const auto in = [&](const std::string& function, int line) {
    return sketch_.Stack({PythonLine("wrapper", "/env/site-packages/pool/run.py"),
                          PythonLine("fit", "/env/site-packages/learn/fit.py"),
                          PythonLine(function, "/env/site-packages/algebra/solve.py", line)});
  };
  Repeat(900, {in("eigh", 5), in("eigh", 5), in("sort", 9)});
  const Report report = Analyze(sketch_.Finish(), {});
  EXPECT_EQ(report.verdict->top_line->place.function, "eigh");
  const std::string text = FormatByLine(report, {});
  EXPECT_THAT(text, HasSubstr("called by fit"));
  EXPECT_THAT(text, Not(HasSubstr("run.py")));
}

TEST_F(Waiting, AServersLoopLeadsToItsWorkersAndNotToItsConsoleScript) {
  const Id worker = sketch_.Thread("uvicorn");
  const Id loop = sketch_.Stack({PythonLine("<module>", "/me/../env/bin/uvicorn", 10),
                                 PythonLine("run", "/env/lib/python3.12/asyncio/runners.py"),
                                 {.function = std::string{kIdleLoop}}});
  const Id query = sketch_.Stack(
      {PythonLine("WorkerThread.run", "/env/site-packages/anyio/_backends/_asyncio.py"),
       PythonLine("query", "/me/app.py", 9)});
  for (int i = 0; i < 200; ++i) {
    sketch_.Instant();
    sketch_.Sample(main_, loop, state::kLoopIdle);
    Block(worker, query, wait_kind::kNetwork);
  }
  const Json verdict = Result()["verdict"];
  EXPECT_EQ(verdict["top_line"]["file"], "/me/app.py");
  EXPECT_EQ(verdict["chain"][1]["guessed"], true);
  EXPECT_THAT(verdict["text"].dump(), Not(HasSubstr("uvicorn:10")));
}

TEST_F(Waiting, ALineThatWorksAndWaitsHasOneFigure) {
  const Id worker = sketch_.Thread("pool");
  const auto fit = [&](const FrameRow& below) {
    return sketch_.Stack({PythonLine("main", "/me/fit.py", 10), below});
  };
  const Id works = fit(PythonLine("eigh", "/env/site-packages/scipy/linalg.py"));
  const Id waits = fit(PythonLine("_retrieve", "/env/site-packages/joblib/parallel.py"));
  const Id helps = sketch_.Stack({PythonLine("worker", "/lib/python3/multiprocessing/pool.py"),
                                  PythonLine("eigh", "/env/site-packages/scipy/linalg.py")});
  const Id loads = sketch_.Stack({PythonLine("main", "/me/fit.py", 3)});
  for (int i = 0; i < 1000; ++i) {
    sketch_.Instant();
    i % 10 < 3 ? Block(main_, waits, "") : sketch_.Sample(main_, i % 10 < 8 ? works : loads);
    sketch_.Sample(worker, helps);
  }
  const Json top = Result()["verdict"]["top_line"];
  EXPECT_EQ(top["line"], 10);
  EXPECT_NEAR(Fraction(top["total"]), 0.8, 1e-9);
  EXPECT_NEAR(top["gain"]["times"], 5, 1e-9);
}

TEST_F(Waiting, ALockWhoseHolderIsUnknownPromisesNoGain) {
  for (int i = 0; i < 200; ++i) {
    sketch_.Instant();
    i % 5 == 0 ? sketch_.Sample(main_, At("f", 1)) : Block(main_, At("f", 2), wait_kind::kLock);
  }
  const Json verdict = Result()["verdict"];
  EXPECT_TRUE(verdict["top_line"]["gain"].is_null());
  EXPECT_THAT(verdict["text"].dump(), HasSubstr("does not show which thread holds"));
}

class Launching : public Waiting {
 protected:
  // One line launches 50,000 kernels a second, and sleeps at this many of every ten instants.
  Json VerdictWithSleep(int tenths) {
    for (int i = 0; i < 1000; ++i) {
      sketch_.Instant();
      i % 10 < tenths ? Block(main_, At("f", 1), wait_kind::kSleep)
                      : sketch_.Sample(main_, At("f", 1));
    }
    AddGpuBusyFor(1);
    sketch_.rows().launches.push_back({0, 1, At("f", 1), LaunchRow::kCertain / 250'000});
    sketch_.rows().work.push_back({.operation = 0, .launch = 0, .ns = 1000});
    return Result()["verdict"];
  }
};

TEST_F(Launching, SetsThePaceThoughItsTimeIsOutsideCuda) {
  const Json verdict = VerdictWithSleep(1);
  EXPECT_EQ(verdict["bound_by"], "launches");
  EXPECT_NEAR(Fraction(verdict["findings"].at(0)["share"]), 0.9, 1e-9);
}

TEST_F(Launching, IsNotBlamedForASleepOnTheSameLine) {
  const Json verdict = VerdictWithSleep(7);
  EXPECT_EQ(verdict["bound_by"], "blocking");
  EXPECT_THAT(verdict["findings"], testing::IsEmpty());
}

TEST_F(Waiting, AnIdlePoolDoesNotSetThePace) {
  const std::vector<Id> pool = {sketch_.Thread("pool"), sketch_.Thread("pool")};
  for (int i = 0; i < 200; ++i) {
    sketch_.Instant();
    Block(main_, At("Listen", 1), wait_kind::kNetwork);
    for (const Id thread : pool) Block(thread, At("Pop", 2), wait_kind::kCondition);
  }
  const Json verdict = Result()["verdict"];
  EXPECT_EQ(verdict["group"], "solver");
  EXPECT_EQ(verdict["bound_by"], "network");
}

TEST_F(Waiting, ASleepBesideBusyThreadsPromisesNoGain) {
  const Id worker = sketch_.Thread("worker");
  for (int i = 0; i < 200; ++i) {
    sketch_.Instant();
    i % 5 == 0 ? sketch_.Sample(main_, At("Draw", 1))
               : Block(main_, At("Poll", 2), wait_kind::kSleep);
    sketch_.Sample(worker, At("Work", 3));
  }
  const Json verdict = Result()["verdict"];
  EXPECT_TRUE(verdict["top_line"]["gain"].is_null());
  EXPECT_THAT(verdict["text"].dump(), HasSubstr("Meanwhile the thread worker works"));
  EXPECT_THAT(Result({}, {.focus = {"Work"}})["verdict"]["text"].dump(),
              Not(HasSubstr("only waits")));
}

TEST_F(Waiting, OneStateCanBeSelected) {
  for (int i = 0; i < 100; ++i) {
    sketch_.Instant();
    i < 30 ? sketch_.Sample(main_, At("f", 1)) : Block(main_, At("g", 2), wait_kind::kDisk);
  }
  const Json report = Result({}, {.states = {"cpu"}});
  ASSERT_EQ(MainGroup(report)["lines"].size(), 1);
  EXPECT_EQ(FunctionShare(MainGroup(report), "f"), 0.3);
}

// Any thread may wait for any other, itself and cycles included.
TEST_F(Waiting, AnyWebOfWaitsAddsUpAndFitsOneScreen) {
  std::mt19937 random(1);
  std::vector<Id> threads = {main_};
  for (char name = 'a'; name < 'z'; ++name) threads.push_back(sketch_.Thread({name}));
  for (int i = 0; i < 200; ++i) {
    sketch_.Instant();
    for (const Id thread : threads) {
      const Id stack = At("f", static_cast<int>(1 + random() % 30));
      if (random() % 5 == 0) {
        sketch_.Sample(thread, stack);
      } else {
        Block(thread, stack, kWaitKinds.at(random() % kWaitKinds.size()).name,
              threads[random() % threads.size()]);
      }
    }
  }
  AddGpuBusyFor(3);
  const Report report = Analyze(sketch_.Finish(), {});
  const auto sum = [](const std::vector<NamedShare>& shares) {
    double total = 0;
    for (const NamedShare& named : shares) total += named.share.fraction;
    return total;
  };
  EXPECT_NEAR(sum(report.verdict->causes), 1, 1e-9);
  for (const GroupReport& group : report.groups) {
    EXPECT_NEAR(sum(group.blocked_by),
                std::ranges::find(group.states, state::kBlocked, &NamedShare::name)->share.fraction,
                1e-9);
  }
  EXPECT_LE(std::ranges::count(FormatByLine(report, {}), '\n'), 50);
}

}  // namespace
}  // namespace stackpoll::test
