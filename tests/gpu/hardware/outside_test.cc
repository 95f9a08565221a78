// The device level, the stages of `--gpu auto`, and what they say of kernels, on a real GPU.
#include <fmt/format.h>

#include <csignal>
#include <thread>

#include "tests/gpu/hardware/real_gpu.h"
#include "tests/support/jobs.h"
#include "tests/support/kernel_faults.h"

namespace stackpoll::test {
namespace {

using namespace std::chrono_literals;

class Outside : public RealGpu {
 protected:
  static constexpr const char* kShares = "tests/targets/cuda/known_shares.cu";

  static bool HasAgent(const Child& target) {
    return Contains(ReadFile("/proc/" + target.pid_text() + "/maps").value(), "stackpoll-agent");
  }

  std::string Show(const std::string& kept_as = "") const {
    const Outcome shown = Stackpoll({"report"});
    fmt::print("{}{}", shown.out, shown.err);
    if (!kept_as.empty()) KeepProfile(kept_as);
    return shown.out;
  }

  // Of `known_shares starving`, whose GPU is busy for 60% of the time.
  static void ExpectStarved(const Json& report) {
    const Json& gpu = TheGpu(report);
    const double samples = gpu["samples"];
    EXPECT_EQ(gpu["level"], "device");
    EXPECT_EQ(gpu["device"]["source"], "counters");
    EXPECT_GT(samples, 0.95 * report["samples"].get<double>());
    EXPECT_NEAR(Fraction(gpu["busy"]), 0.6, FourSigma(0.6, samples));
    EXPECT_NEAR(Fraction(gpu["device"]["busy"]), 0.6, 0.02);
    EXPECT_NEAR(LineShare(gpu["starved_by"], kShares, "The starving phase"), 0.4,
                FourSigma(0.4, samples));
    EXPECT_LT(LineShare(gpu["starved_by"], kShares, "The overlapped phase"), 0.02);
    EXPECT_GT(gpu["device"]["memory_bytes"], 100 << 20);
    EXPECT_GT(gpu["device"]["clock_mhz"], 100);
  }
};

TEST_F(Outside, FindsTheStarvingLineForAnOrdinaryUserAndLoadsNothing) {
  if (geteuid() == 0) set_manner({.user = 65534});
  const auto target = StartTarget({"known_shares", "starving"});
  const Json report = Attach(*target, {"--gpu", "device", "-n", "1000", "-d", "2s"});
  Show("starving");
  ExpectStarved(report);
  EXPECT_FALSE(HasAgent(*target));
  ExpectCleanExit(*target);
}

TEST_F(Outside, StepsDownToGpmWithoutCupti) {
  const auto target = StartTarget({"known_shares", "starving"});
  const Json report = Attach(*target, {"--gpu", "device", "-d", "2s"},
                             {.environment = {"STACKPOLL_CUPTI=/absent"}});
  Show();
  EXPECT_EQ(TheGpu(report)["device"]["source"], "gpm");
  EXPECT_NEAR(Fraction(TheGpu(report)["busy"]), 0.6, 0.03);
  EXPECT_THAT(WarningText(report, "gpu-counters-unavailable"), HasSubstr("CUPTI"));
  ExpectCleanExit(*target);
}

TEST_F(Outside, GivesNobodyTheWorkOnASharedCard) {
  const auto idle = StartTarget({"known_shares", "starving"});
  idle->Signal(SIGSTOP);
  const auto busy = StartTarget({"cuda_cases", "millisecond"});
  std::this_thread::sleep_for(1s);
  const Json report = Attach(*idle, {"--gpu", "device", "-d", "1s"});
  Show();
  EXPECT_EQ(TheGpu(report)["device"]["shared"], true);
  EXPECT_GT(Fraction(TheGpu(report)["device"]["busy"]), 0.9);
  EXPECT_EQ(Fraction(TheGpu(report)["busy"]), 0);
  EXPECT_EQ(TheGpu(Attach(*busy, {"--gpu", "device", "-d", "1s"}))["device"]["shared"], false);
  const auto other = StartTarget({"shares", "three-to-one"});
  EXPECT_TRUE(Attach(*other, {"--gpu", "device", "-n", "20"})["gpus"].empty());
  idle->Signal(SIGCONT);
}

TEST_F(Outside, FollowsALaunchedCommandInItsOwnPidNamespace) {
  if (!CanMakeContainers()) GTEST_SKIP() << "cannot make namespaces";
  const Outcome outcome =
      Child({Which("unshare"), "-pf", "--mount-proc", Built("bin/stackpoll"), "record", "--gpu",
             "device", "-o", Path("stackpoll.db"), "--", Built("examples/gpu_phases"), "3"})
          .Wait();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  Show();
  const Json gpu = TheGpu(ReportJson());
  EXPECT_EQ(gpu["device"]["shared"], false);
  EXPECT_GT(Fraction(gpu["busy"]), 0.3);
}

TEST_F(Outside, CountsCopiesAsWork) {
  const auto target = StartTarget({"planted_gpu", "pageable_copy"});
  const Json gpu = TheGpu(Attach(*target, {"--gpu", "device", "-n", "4000", "-r", "2000"}));
  Show();
  // Each step has a kernel of 1.5 ms, and 64 MiB that PCIe 5 cannot move in under 1 ms.
  const double least = gpu["device"]["launches_per_s"].get<double>() * 2.5e-3;
  EXPECT_GT(least, 0.02);
  EXPECT_GT(Fraction(gpu["busy"]), least - FourSigma(least, gpu["samples"]));
  ExpectCleanExit(*target);
}

TEST_F(Outside, WorksBesideTorchProfiler) {
  if (!PythonHas("torch")) GTEST_SKIP() << "torch is not installed";
  const auto target = StartFramework("torch");
  target->Signal(SIGUSR1);
  target->AwaitOutput("profiling 1");
  const Json report = Attach(*target, {"-n", "200"});
  Show();
  EXPECT_EQ(TheGpu(report)["level"], "device");
  EXPECT_GT(Fraction(TheGpu(report)["busy"]), 0.5);
  target->Signal(SIGUSR1);
  EXPECT_THAT(target->AwaitOutput("events"), Not(HasSubstr("has 0 events")));
  ExpectCleanExit(*target);
}

TEST_F(Outside, KeepsTheAgentOutOfTinyKernelsAndStillNamesThem) {
  const auto target = StartTarget({"cuda_cases", "tiny-kernels"});
  const Json report = Attach(*target, {"-n", "400"});
  Show();
  EXPECT_FALSE(HasAgent(*target));
  EXPECT_EQ(report["verdict"]["bound_by"], "launches");
  EXPECT_EQ(report["verdict"]["top_line"]["line"], LineWith(kCases, "The launch."));
  EXPECT_THAT(WarningText(report, "gpu-agent-withheld"), HasSubstr("--gpu lines"));
  ExpectCleanExit(*target);
}

TEST_F(Outside, EndsTheAgentOfALaunchedCommandThatCostsTooMuch) {
  const auto profiler = StartStackpoll({"record", "-q", "--", Which("timeout"), "--preserve-status",
                                        "3", Built("tests/cuda_cases"), "tiny-kernels"});
  EXPECT_EQ(profiler->Wait().status, 0);
  Show("withdrawn");
  const Json report = ReportJson();
  EXPECT_THAT(WarningText(report, "gpu-agent-withheld"), HasSubstr("only until"));
  EXPECT_EQ(report["verdict"]["bound_by"], "launches");
  EXPECT_EQ(TheGpu(report)["level"], "device");
  EXPECT_FALSE(TheGpu(ReportJson({"--to", TimeInRemedy(report)}))["kernels"].empty());
}

TEST_F(Outside, GivesTheCountersToAnotherProfilesAgent) {
  const auto watched = StartTarget({"known_shares", "starving"});
  const auto target = StartTarget({"cuda_cases", "millisecond"});
  const auto watcher = StartStackpoll(
      {watched->pid_text(), "-q", "--gpu", "device", "-d", "10m", "-o", Path("other.db")});
  for (int i = 0; i < 4; ++i) {
    std::this_thread::sleep_for(i * 150ms);
    EXPECT_FALSE(KernelLines(Attach(*target, {"-n", "60", "--gpu", "lines"}), "spin").empty());
  }
  ExpectCleanExit(*watcher);
  EXPECT_EQ(TheGpu(ReportJson({Path("other.db")}))["device"]["shared"], true);
  ExpectCleanExit(*target);
  ExpectCleanExit(*watched);
}

TEST_F(Outside, LeavesTheCountersToOthersWhileItIsSuspended) {
  const auto target = StartTarget({"cuda_cases", "millisecond"});
  const auto suspended = StartStackpoll(
      {target->pid_text(), "-q", "--gpu", "device", "-d", "10m", "-o", Path("other.db")});
  std::this_thread::sleep_for(2s);
  suspended->Signal(SIGSTOP);
  std::this_thread::sleep_for(2s);
  EXPECT_EQ(TheGpu(Attach(*target, {"--gpu", "device", "-d", "1s"}))["device"]["source"],
            "counters");
  EXPECT_FALSE(KernelLines(Attach(*target, {"-d", "1s"}), "spin").empty());
  suspended->Signal(SIGCONT);
  ExpectCleanExit(*suspended);
  ExpectCleanExit(*target);
}

TEST_F(Outside, TakesTurnsWithAnAgentThatCannotSeeItsLock) {
  if (!CanMakeContainers()) GTEST_SKIP() << "cannot make namespaces";
  const auto target =
      StartTarget({Which("unshare"), "-n", Built("tests/cuda_cases"), "millisecond"});
  const Json report = Attach(*target, {"-d", "4s"});
  EXPECT_FALSE(KernelLines(report, "spin").empty());
  EXPECT_FALSE(TheGpu(report)["kernels"][0]["counters"].is_null()) << report["warnings"];
  ExpectCleanExit(*target);
}

TEST_F(Outside, NamesTheFaultsOfKernels) {
  const auto target = StartTarget({"kernel_faults", "faulty"});
  const Json report = Attach(*target, {});
  ExpectFaults(Path("stackpoll.db"), Show("faulty"), report);
  ExpectCleanExit(*target);
}

TEST_F(Outside, FindsNoFaultInMendedKernels) {
  const auto target = StartTarget({"kernel_faults", "mended"});
  const Json report = Attach(*target, {});
  ExpectNoFaults(Path("stackpoll.db"), Show("mended"), report);
  ExpectCleanExit(*target);
}

}  // namespace
}  // namespace stackpoll::test
