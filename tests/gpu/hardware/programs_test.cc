// The kinds of program that people run must come through unharmed, with what can be had of them.
#include <fmt/format.h>

#include <csignal>
#include <thread>

#include "tests/gpu/hardware/real_gpu.h"

namespace stackpoll::test {
namespace {

using namespace std::chrono_literals;

class AwkwardProgram : public RealGpu, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(RealGpu, AwkwardProgram, testing::Values("capture", "resets", "idle"));

TEST_P(AwkwardProgram, ComesThroughRepeatedAttachesUnharmed) {
  const bool idle = GetParam() == std::string{"idle"};
  const auto target = StartTarget({"cuda_cases", GetParam()});
  for (int attach = 0; attach < (idle ? 2 : 5); ++attach) {
    const Json report = Attach(*target, {"-n", "60"});
    EXPECT_EQ(TheGpu(report)["level"] == "device", idle) << report["warnings"];
    if (idle) continue;
    // CUPTI 13.0 has no PCs after a reset between two attaches, which must not pass unremarked.
    const bool has_lines = !KernelLines(report, "spin").empty();
    EXPECT_TRUE(has_lines || (attach > 0 && GetParam() == std::string{"resets"})) << attach;
    EXPECT_EQ(std::ranges::count(WarningCodes(report), "gpu-lines-unavailable"), has_lines ? 0 : 1)
        << report["gpus"];
  }
  ExpectCleanExit(*target);
}

class Programs : public RealGpu {
 protected:
  static void ExpectLinesOfTheModule(const Json& report) {
    EXPECT_GT(LineShare(KernelLines(report, "second"), "tests/targets/cuda/kernels.cu",
                        "In the leaf", "in_kernel"),
              0.9);
    EXPECT_GT(LineShare(TheGpu(report)["launched_by"], "tests/targets/cuda/driver_program.cc",
                        "cuLaunchKernel("),
              0.5);
  }

  // Returns how many events torch.profiler saw.
  static int RunTorchProfiler(const Child& target, int time,
                              const std::function<void()>& meanwhile) {
    target.Signal(SIGUSR1);
    target.AwaitOutput("profiling " + std::to_string(time));
    meanwhile();
    target.Signal(SIGUSR1);
    const std::string mark = "profile " + std::to_string(time) + " has ";
    const std::string output = target.AwaitOutput(mark);
    return std::stoi(output.substr(output.find(mark) + mark.size()));
  }
};

TEST_F(Programs, KernelsThatMustRunTogetherStillDo) {
  for (int program = 0; program < 2; ++program) {
    const auto target = StartTarget({"cuda_cases", "pair"});
    // The first subscription has to catch a moment at which neither kernel runs, and may not.
    bool subscribed = false;
    for (int attach = 0; attach < 3; ++attach) {
      const Json report = Attach(*target, {"-n", subscribed ? "60" : "400"});
      std::printf("  %zu GPU, warnings %s\n", report["gpus"].size(),
                  report["warnings"].dump().c_str());
      subscribed |= TheGpu(report)["level"] != "device";
      if (subscribed) {
        EXPECT_FALSE(KernelLines(report, "meet").empty());
      } else {
        EXPECT_THAT(WarningText(report, "gpu-unavailable"), HasSubstr("no kernel times"));
      }
    }
    ExpectCleanExit(*target);
  }
}

TEST_F(Programs, CapturesThatAreOpenAtTheAttachRunToTheirEnds) {
  for (const char* name : {"two-captures", "shared-capture"}) {
    SCOPED_TRACE(name);
    const auto target = StartTarget({"cuda_cases", name});
    const Json report = Attach(*target, {"-d", "3s", "--gpu", "lines"});
    EXPECT_FALSE(KernelLines(report, "spin").empty());
    EXPECT_THAT(WarningCodes(report), Not(testing::Contains("gpu-agent-lingers")));
    ExpectCleanExit(*target);
  }
}

TEST_F(Programs, KernelsKeepTheirLinesThroughDeviceResets) {
  const auto target = StartTarget({"cuda_cases", "resets"});
  const Json report = Attach(*target, {"-d", "3s"});
  EXPECT_THAT(WarningCodes(report), Not(testing::Contains("gpu-unavailable")));
  const Json& counts = TheGpu(report).at("pc_samples");
  EXPECT_LT(counts["non_user"].get<double>(), 0.1 * counts["total"].get<double>());
  ExpectCleanExit(*target);
}

TEST_F(Programs, OneThatNeedsAllItsMemoryKeepsIt) {
  const auto target = StartTarget({"cuda_cases", "full-memory"});
  const Json report = Attach(*target, {"-n", "200"});
  EXPECT_GT(Fraction(TheGpu(report)["busy"]), 0.5);
  EXPECT_THAT(WarningText(report, "gpu-lines-unavailable"), HasSubstr("too little GPU memory"));
  ExpectCleanExit(*target);
}

TEST_F(Programs, OneThatExitsLeavesItsProfile) {
  const auto target = StartTarget({"cuda_cases", "five-threads"});
  const auto profiler = StartStackpoll({target->pid_text(), "-q", "-d", "10m", "--gpu", "lines"});
  AwaitSamples(50);
  ExpectCleanExit(*target);
  EXPECT_EQ(profiler->Wait().status, 0);
  const Json report = ReportJson();
  EXPECT_FALSE(KernelLines(report, "spin").empty());
  EXPECT_THAT(WarningCodes(report), Not(testing::Contains("gpu-ended-early")));
}

TEST_F(Programs, OneCanExitAtAnyMomentOfTheAttach) {
  ExpectCleanExitsDuringAttaches({"cuda_cases", "five-threads"});
}

TEST_F(Programs, OneThatIsKilledInALongKernelWasNotIdle) {
  const auto target = StartTarget({"cuda_cases", "long-wait"});
  const auto profiler = StartStackpoll({target->pid_text(), "-q", "-d", "10m"});
  AwaitSamples(100);
  const double before_s = ReportJson()["duration_s"];
  target->Signal(SIGUSR1);
  target->AwaitOutput("long");
  const double launched_by_s = ReportJson()["duration_s"].get<double>() + 1;
  std::this_thread::sleep_for(2s);
  target->Signal(SIGKILL);
  EXPECT_EQ(profiler->Wait().status, 0);
  EXPECT_EQ(TheGpu(ReportJson({"--to", fmt::format("{:.2f}s", before_s / 2)}))["unknown"]["hits"],
            0);
  const Json report = ReportJson({"--from", fmt::format("{:.2f}s", launched_by_s)});
  EXPECT_THAT(WarningCodes(report), testing::Contains("gpu-ended-early"));
  EXPECT_EQ(TheGpu(report)["idle"]["hits"], 0);
}

TEST_F(Programs, ALibraryBringsCudaInAfterTheAttach) {
  const auto target =
      StartTarget({"late_loader", Built("tests/libcuda_library.so"), "spinning-wait"});
  const auto profiler = StartStackpoll({target->pid_text(), "-q", "-d", "10m"});
  AwaitSamples(1);
  target->Signal(SIGUSR2);
  EXPECT_TRUE(Eventually(
      [&] {
        const Json gpus = ReportJson()["gpus"];
        return !gpus.empty() && gpus[0]["level"] == "lines" && gpus[0]["busy"]["hits"] > 50;
      },
      15s));
  ExpectCleanExit(*profiler);
  EXPECT_GT(LineShare(KernelLines(ReportJson(), "spin"), kCases, "The device function's loop",
                      "in_kernel"),
            0.95);
  ExpectCleanExit(*target);
}

TEST_F(Programs, TheDriverApiWithItsOwnContextAndModulesThatComeAndGo) {
  const auto target = StartTarget({"driver_program", Built("tests/plain.fatbin")});
  for (int attach = 0; attach < 2; ++attach) ExpectLinesOfTheModule(Attach(*target, {"-n", "200"}));
  ExpectCleanExit(*target);
}

TEST_F(Programs, OfTwoContextsOnOneGpuBothHaveKernelTimes) {
  const auto target = StartTarget({"driver_program", Built("tests/plain.fatbin"), "two"});
  for (int attach = 0; attach < 2; ++attach) {
    const Json report = Attach(*target, {"-n", "400"});
    EXPECT_GT(Fraction(TheGpu(report)["busy"]), 0.7);
    EXPECT_THAT(WarningText(report, "gpu-lines-unavailable"), HasSubstr("another context"));
    ExpectLinesOfTheModule(report);
  }
  ExpectCleanExit(*target);
}

TEST_F(Programs, AContainerWithAnOldGlibcThatCannotSeeTheAgent) {
  Words command = OnOldGlibc(Environment("LD_LIBRARY_PATH").value_or(""));
  if (command.empty() || !CanMakeContainers()) GTEST_SKIP() << "no glibc 2.28, or no namespaces";
  command.push_back(Built("tests/plain.fatbin"));
  const auto container = StartTarget(InContainer(command));
  const pid_t pid = ChildrenNamed(container->pid(), "ld-2.28.so").at(0);
  const Outcome outcome = Stackpoll({std::to_string(pid), "-n", "200", "--gpu", "lines"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  ExpectLinesOfTheModule(ReportJson());
  kill(pid, SIGTERM);
  EXPECT_EQ(container->Wait().status, 0);
}

TEST_F(Programs, KernelsCompiledAtRunTimeHaveLines) {
  for (const char* name : {"triton", "cupy"}) {
    if (!PythonHas(name)) GTEST_SKIP() << name << " is not installed";
    const auto target = StartFramework(name);
    const Json report = Attach(*target, {"-n", "200"});
    const Json& hottest = KernelLines(report, "churn").at(0);
    EXPECT_GT(Fraction(hottest["in_kernel"]), 0.5) << name;
    const bool triton = name == std::string{"triton"};
    EXPECT_EQ(hottest["line"],
              triton ? LineWith("tests/targets/cuda/frameworks.py", "The Triton loop") : 3);
    ExpectOneCupti(*target);
    ExpectCleanExit(*target);
  }
}

TEST_F(Programs, ATrainingLoopHasLinesThatWaitLaunchAndStarve) {
  if (!PythonHas("torch")) GTEST_SKIP() << "torch is not installed";
  constexpr const char* kTrain = "tests/targets/cuda/train.py";
  const Json report = Attach(*StartTarget({Which("python3"), Source(kTrain)}), {"--gpu", "lines"});
  std::printf("%s", Stackpoll({"report"}).out.c_str());
  const Json& waiting = RowAt(MainGroup(report)["lines"], kTrain, "loss.item()");
  EXPECT_GT(Fraction(waiting["total"]), 0.2);
  EXPECT_FALSE(waiting["waits_for"].empty());
  const Json& gpu = TheGpu(report);
  EXPECT_GT(LineShare(gpu["launched_by"], kTrain, "Forward.", "of_work"), 0.2);
  EXPECT_GT(LineShare(gpu["launched_by"], kTrain, "optimizer.step()", "of_work"), 0.005);
  EXPECT_GT(LineShare(gpu["launched_by"], kTrain, "loss.backward()", "of_work"), 0.4);
  // A step ends with the GPU dry, so it is idle for all of the sleep. How long the host's other
  // lines leave it idle depends on the processor.
  const double asleep = LineShare(MainGroup(report)["lines"], kTrain, "a slow disk");
  EXPECT_GT(asleep, 0.25);
  EXPECT_NEAR(LineShare(gpu["starved_by"], kTrain, "a slow disk"), asleep, 0.02);
  EXPECT_GT(LineShare(MainGroup(report)["lines"], kTrain, "    main()"), 0.98)
      << report["warnings"] << Stackpoll({"report", "-f", "folded"}).out;
}

TEST_F(Programs, OfTwoProcessesOnOneGpuBothHaveKernelTimes) {
  const auto first = StartTarget({"cuda_cases", "millisecond"});
  const auto second = StartTarget({"cuda_cases", "millisecond"});
  const Json report = Attach(*first, {"-p", second->pid_text(), "-n", "400"});
  ASSERT_EQ(report["gpus"].size(), 2) << report["warnings"];
  for (const Json& gpu : report["gpus"]) EXPECT_FALSE(gpu["kernels"].empty());
  EXPECT_THAT((Words{report["gpus"][0]["level"], report["gpus"][1]["level"]}),
              testing::UnorderedElementsAre("lines", "kernels"));
  EXPECT_THAT(WarningText(report, "gpu-lines-unavailable"), HasSubstr("only one gets lines"));
  ExpectCleanExit(*first);
  ExpectCleanExit(*second);
}

// With a network of its own, the first one's agent stands for any other tool: its lock is unseen.
TEST_F(Programs, CountersThatAnotherToolHoldsAreLeftAlone) {
  if (!CanMakeContainers()) GTEST_SKIP() << "namespaces cannot be made here";
  const auto first =
      StartTarget({Which("unshare"), "-n", Built("tests/cuda_cases"), "millisecond"});
  const auto holder = StartStackpoll({first->pid_text(), "-q", "-d", "10m", "--gpu", "lines"});
  AwaitSamples(1);
  const auto second = StartTarget({"cuda_cases", "millisecond"});
  const Outcome outcome = Stackpoll({second->pid_text(), "-n", "400", "-o", "second.db"});
  EXPECT_THAT(outcome.err, HasSubstr("CUPTI_ERROR_HARDWARE_BUSY"));
  EXPECT_FALSE(TheGpu(ReportJson({"second.db"}))["kernels"].empty());
  ExpectCleanExit(*holder);
  EXPECT_FALSE(KernelLines(ReportJson(), "spin").empty());
  ExpectCleanExit(*first);
  ExpectCleanExit(*second);
}

TEST_F(Programs, OneBehindAWrapperScriptHasLines) {
  const Outcome outcome = Stackpoll(
      {"record", "--", "/bin/sh", "-c", R"("$0" 2; exit $?)", Built("examples/gpu_phases")});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_FALSE(KernelLines(ReportJson(), "fill_chip").empty());
}

TEST_F(Programs, JaxHasKernelTimes) {
  if (!PythonHas("jax")) GTEST_SKIP() << "jax is not installed";
  const auto target = StartFramework("jax");
  const Json report = Attach(*target, {"-n", "200"});
  EXPECT_GT(Fraction(TheGpu(report)["busy"]), 0.5);
  EXPECT_LT(Fraction(TheGpu(report)["launcher_unknown"]), 0.05);
  ExpectOneCupti(*target);
  ExpectCleanExit(*target);
}

TEST_F(Programs, TorchsProfilerWorksAfterUsAndKeepsUsOutWhileItRuns) {
  if (!PythonHas("torch")) GTEST_SKIP() << "torch is not installed";
  const auto target = StartFramework("torch", {.environment = {"TEARDOWN_CUPTI=1"}});
  EXPECT_GT(Fraction(TheGpu(Attach(*target, {"-n", "100", "--gpu", "lines"}))["busy"]), 0.5);
  EXPECT_GT(RunTorchProfiler(*target, 1,
                             [&] {
                               EXPECT_THAT(
                                   WarningText(Attach(*target, {"-n", "200"}), "gpu-unavailable"),
                                   HasSubstr("another tool"));
                             }),
            100);
  std::this_thread::sleep_for(1s);
  EXPECT_EQ(TheGpu(Attach(*target, {"-n", "200"}))["level"], "lines") << "the remedy works";
  ExpectCleanExit(*target);
}

}  // namespace
}  // namespace stackpoll::test
