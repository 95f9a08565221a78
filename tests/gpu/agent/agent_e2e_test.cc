// The real agent and loader, in programs that run on the doubles of the driver and of CUPTI.
#include <atomic>
#include <csignal>
#include <thread>

#include "base/files/files.h"
#include "base/text.h"
#include "gpu/protocol/protocol.h"
#include "process/process.h"
#include "runtimes/cuda.h"
#include "tests/support/with_agent.h"

namespace stackpoll::test {
namespace {

constexpr const char* kSource = "tests/fake_cuda/program.cc";
// They are spread over a whole number of the program's periods, in which its shares are exact.
constexpr int kSamples = 2000;

void ExpectHostShares(const Json& report) {
  const Json& main = MainGroup(report);
  EXPECT_NEAR(StateShare(main, "gpu_wait"), 0.6, FourSigma(0.6, kSamples));
  EXPECT_NEAR(StateShare(main, "cuda_api"), 0.1, FourSigma(0.1, kSamples));
  EXPECT_NEAR(AwakeShare(main), 0.3, FourSigma(0.3, kSamples));
  EXPECT_NEAR(LineShare(main["lines"], kSource, "The wait", "self"), 0.6, FourSigma(0.6, kSamples));
}

void ExpectGpuShares(const Json& report) {
  ASSERT_EQ(report["gpus"].size(), 1) << report["warnings"];
  const Json& gpu = report["gpus"][0];
  EXPECT_EQ(gpu["name"], "Test Double");
  const Json& relax = Named(gpu["kernels"], "name", "relax(float*, int)");
  EXPECT_NEAR(Fraction(relax["total"]), 0.4, FourSigma(0.4, kSamples));
  EXPECT_NEAR(Fraction(Named(gpu["kernels"], "name", "reduce")["total"]), 0.2,
              FourSigma(0.2, kSamples));
  for (const Json& line : MainGroup(report)["lines"]) {
    if (line["line"] != LineWith(kSource, "The wait")) continue;
    EXPECT_NEAR(Fraction(Named(line["waits_for"], "name", "relax")["share"]), 0.4,
                FourSigma(0.4, kSamples));
  }
  EXPECT_NEAR(LineShare(gpu["launched_by"], kSource, "_Z5relaxPfi\", start + kPeriod"), 0.4,
              FourSigma(0.4, kSamples));
  EXPECT_NEAR(LineShare(gpu["starved_by"], kSource, "The host phase"), 0.3,
              FourSigma(0.3, kSamples));
  EXPECT_LT(LineShare(gpu["starved_by"], kSource, "The wait"), 0.05);
  EXPECT_EQ(report["groups"].size(), 1) << "the agent's own thread is left out";
}

class States : public EndToEnd, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(Waits, States, testing::Values("spinning", "blocking"),
                         [](const auto& test) { return std::string{test.param}; });

TEST_P(States, ComeFromTheStackOfAStrippedDriverWithNothingLoaded) {
  const auto target = StartTarget({"fake_cuda_program", GetParam()});
  const Json report = Attach(*target, {"-n", "2000", "-d", "2s", "--gpu", "off"});
  ExpectHostShares(report);
  EXPECT_TRUE(report["gpus"].empty());
  EXPECT_THAT(*ReadFile("/proc/" + target->pid_text() + "/maps"),
              Not(HasSubstr("stackpoll-agent")));
  // The driver's insides have no names, and must not borrow that of the nearest export.
  EXPECT_LT(FunctionShare(MainGroup(report), "cuCtxSynchronize_v2", "self"), 0.01);
}

using Agent = WithAgent;

TEST_F(Agent, AttachesTwiceAndKeepsCuptisStartUpOutOfTheShares) {
  const auto target = StartTarget({"fake_cuda_program", "spinning"});
  for (int visit = 0; visit < 2; ++visit) {
    const Json report = Attach(*target, {"-n", "2000", "-d", "4s"}, WithDoubles());
    ExpectHostShares(report);
    ExpectGpuShares(report);
    EXPECT_EQ(report["gpus"][0]["level"], "lines");
    const Json& stalls = report["gpus"][0]["kernels"][0]["lines"][0]["stalls"];
    EXPECT_EQ(stalls.size(), 1) << "a not_issued twin would count samples twice";
    EXPECT_EQ(Fraction(stalls["wait"]), 1);
  }
  ExpectCleanExit(*target);
}

TEST_F(Agent, IsLoadedAtLaunchAndKeepsCuptisStartUpOutOfTheShares) {
  const auto profiler = StartStackpoll({"record", "-q", "-n", "2000", "-d", "4s", "--",
                                        Built("tests/fake_cuda_program"), "blocking"},
                                       WithDoubles());
  profiler->AwaitOutput("unsubscribed");
  ExpectCleanExit(*profiler);
  const Json report = ReportJson();
  ExpectHostShares(report);
  ExpectGpuShares(report);
}

TEST_F(Agent, HandsOverItsDataWhenTheTargetExits) {
  const auto profiler = StartStackpoll(
      {"record", "-q", "--", Built("tests/fake_cuda_program"), "blocking"}, WithDoubles());
  AwaitSamples(200);
  ExpectCleanExit(*profiler);
  const Json report = ReportJson();
  EXPECT_GT(Fraction(report["gpus"][0]["busy"]), 0.3);
  EXPECT_THAT(WarningCodes(report), Not(Contains("gpu-ended-early")));
}

TEST_F(Agent, KeepsFiveLaunchingThreadsOutWhileCuptiSwitches) {
  const auto target = StartTarget({"fake_cuda_program", "five-threads"});
  for (int visit = 0; visit < 4; ++visit) {
    EXPECT_EQ(Attach(*target, {"-n", "20"}, WithDoubles())["gpus"].size(), 1);
  }
  ExpectCleanExit(*target);
}

TEST_F(Agent, LetsTracedWorkFinishBeforeItTakesTheLastRecords) {
  const auto target = StartTarget({"fake_cuda_program", "full-queue"});
  for (const char* level : {"lines", "kernels"}) {
    const Json report = Attach(*target, {"-n", "50", "--gpu", level}, WithDoubles());
    EXPECT_EQ(TheGpu(report)["level"], level);
  }
  const Outcome outcome = target->Terminate();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, Not(HasSubstr("cut a record off")));
}

TEST_F(Agent, AKernelThatOutlastsTheProfileIsNotIdleness) {
  const auto target = StartTarget({"fake_cuda_program", "long-beside-short"});
  const auto profiler =
      StartStackpoll({target->pid_text(), "-q", "-d", "10m", "--gpu", "kernels"}, WithDoubles());
  AwaitSamples(50);
  target->Signal(SIGUSR1);
  const int before = ReportJson()["samples"];
  AwaitSamples(before + 400);
  ExpectCleanExit(*profiler);
  const Json report = ReportJson();
  EXPECT_THAT(WarningCodes(report), Contains("gpu-work-untimed"));
  EXPECT_GT(TheGpu(report)["unknown"]["hits"], 200);
  EXPECT_LT(Fraction(TheGpu(report)["unknown"]), 0.98) << "before its launch, the GPU was idle";
  ExpectCleanExit(*target);
}

TEST_F(Agent, EndsAfterAMillionRecordsBehindAnUnfinishedOne) {
  if (kUnderSanitizer)
    GTEST_SKIP() << "a sanitizer makes stackpoll too slow to read a million records";
  const auto target = StartTarget({"fake_cuda_program", "long-beside-short"},
                                  {.environment = {"FAKE_CUPTI_FAULT=prolific"}});
  const auto profiler =
      StartStackpoll({target->pid_text(), "-q", "-d", "10m", "--gpu", "lines"}, WithDoubles());
  AwaitSamples(700);
  EXPECT_THAT(WarningCodes(ReportJson()), Not(Contains("gpu-tracing-cut")));
  target->Signal(SIGUSR1);
  target->AwaitOutput("unsubscribed");
  ExpectCleanExit(*profiler);
  EXPECT_THAT(WarningCodes(ReportJson()), Contains("gpu-tracing-cut"));

  const Json again = Attach(*target, {"-d", "4s", "--gpu", "lines"}, WithDoubles());
  EXPECT_THAT(WarningCodes(again), Contains("gpu-tracing-cut")) << "that record still counts";
  EXPECT_GT(TheGpu(again)["unknown"]["hits"], 0);
  ExpectCleanExit(*target);
}

TEST_F(Agent, RecordsWithoutTimesMakeTheRestUnknownAndNotIdle) {
  const auto target = StartTarget({"fake_cuda_program", "five-threads"},
                                  {.environment = {"FAKE_CUPTI_FAULT=exhausted"}});
  const Json report = Attach(*target, {"-d", "2s"}, WithDoubles());
  EXPECT_THAT(WarningCodes(report), Contains("gpu-records-dropped"));
  EXPECT_GT(Fraction(TheGpu(report)["unknown"]), 0.5);
  EXPECT_GT(TheGpu(report)["busy"]["high"], 0.8);
  ExpectCleanExit(*target);
}

TEST_F(Agent, AttachesInQuickSuccessionShareOneThread) {
  const auto target = StartTarget({"fake_cuda_program", "five-threads"});
  std::atomic<bool> done = false;
  std::ptrdiff_t most = 0;
  std::thread counter([&] {
    const Process process(target->pid());
    const auto is_agent = [&](pid_t tid) {
      return Trim(process.ReadThreadFile(tid, "comm")) == kAgentThreadName;
    };
    for (; !done; std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
      most = std::max(most, std::ranges::count_if(process.ListThreads(), is_agent));
    }
  });
  for (int visit = 0; visit < 4; ++visit) {
    const Words record = {"record", "-q", "-p", target->pid_text(), "-n", "5", "--gpu", "lines"};
    EXPECT_EQ(Stackpoll(record, WithDoubles()).status, 0);
  }
  done = true;
  counter.join();
  EXPECT_EQ(most, 1);
  ExpectCleanExit(*target);
}

TEST_F(Agent, StillStopsAfterSomeCallsHaveEndedUnseen) {
  const auto target = StartTarget({"fake_cuda_program", "five-threads"},
                                  {.environment = {"FAKE_CUPTI_FAULT=forgetful"}});
  const Json report = Attach(*target, {"-n", "100"}, WithDoubles());
  EXPECT_GT(Fraction(TheGpu(report)["busy"]), 0.5);
  EXPECT_THAT(WarningCodes(report), Not(testing::Contains("gpu-agent-lingers")));
  ExpectCleanExit(*target);
}

TEST_F(Agent, HoldsTheThreadsForTheFirstSubscriptionHoweverLongTheStartTakes) {
  const auto target = StartTarget({"fake_cuda_program", "five-threads"},
                                  {.environment = {"FAKE_CUPTI_FAULT=slow-table"}});
  EXPECT_FALSE(
      TheGpu(Attach(*target, {"-n", "20", "--gpu", "kernels"}, WithDoubles()))["kernels"].empty());
  ExpectCleanExit(*target);
}

TEST_F(Agent, UnsubscribesSafelyWhileThreadsAreOnTheirWayToACallback) {
  const auto target = StartTarget({"fake_cuda_program", "five-threads"},
                                  {.environment = {"FAKE_CUPTI_FAULT=preempted"}});
  for (int attach = 0; attach < 2; ++attach) {
    const Json report = Attach(*target, {"-n", "50", "--gpu", "lines"}, WithDoubles());
    EXPECT_FALSE(TheGpu(report)["kernels"].empty());
  }
  std::this_thread::sleep_for(300ms);
  ExpectCleanExit(*target);
}

TEST_F(Agent, StartsNothingIfAThreadGetsNoEntryCallbacks) {
  const auto target = StartTarget({"fake_cuda_program", "no-entries"});
  target->Signal(SIGUSR1);
  ExpectNoStartWithoutEntries(*target, WithDoubles());
  ExpectCleanExit(*target);
}

TEST_F(Agent, StopsSafelyIfItMeetsSuchAThreadLaterAndDoesNotStartAgain) {
  for (const char* name : {"no-entries", "no-entries-briefly"}) {
    SCOPED_TRACE(name);
    std::filesystem::remove(Path("stackpoll.db"));
    const auto target = StartTarget({"fake_cuda_program", name});
    const Json report = ExpectStopWithoutEntries(*target, "2s", WithDoubles());
    // What the GPU did afterwards is unknown, and not idleness.
    EXPECT_GT(TheGpu(report)["busy"]["high"], 0.8);
    target->AwaitOutput("unsubscribed");
    EXPECT_EQ(TheGpu(Attach(*target, {"-n", "20"}, WithDoubles()))["level"], "device");
    ExpectCleanExit(*target);
  }
}

TEST_F(Agent, NeverStopsSamplingInTheMiddleOfACapture) {
  const auto target = StartTarget({"fake_cuda_program", "captures"});
  for (int visit = 0; visit < 3; ++visit) {
    EXPECT_EQ(Attach(*target, {"-n", "20"}, WithDoubles(5))["gpus"].size(), 1);
  }
  ExpectCleanExit(*target);
}

TEST_F(Agent, ReopensTheGateAtItsDeadlineAndTriesAgain) {
  const auto target = StartTarget({"fake_cuda_program", "long-call"});
  const Json report = Attach(*target, {"-d", "4s"}, WithDoubles());
  ASSERT_EQ(report["gpus"].size(), 1) << report["warnings"];
  EXPECT_GT(Fraction(report["gpus"][0]["busy"]), 0);
  const Outcome outcome = target->Terminate();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  // Held for the 500 ms deadline. Waiting for the other thread's call would have taken 2000.
  EXPECT_THAT(outcome.out, testing::ContainsRegex("held [4-9][0-9][0-9] ms"));
}

TEST_F(Agent, TurnsItselfOffWhenTheProfilerIsKilled) {
  const auto target = StartTarget({"fake_cuda_program", "five-threads"});
  const auto profiler = StartStackpoll({target->pid_text(), "-d", "10m"}, WithDoubles());
  AwaitSamples(1);
  profiler->Signal(SIGKILL);
  target->AwaitOutput("unsubscribed");
  EXPECT_EQ(Attach(*target, {"-n", "20"}, WithDoubles())["gpus"].size(), 1);
  ExpectCleanExit(*target);
}

TEST_F(Agent, BlamesNoOtherToolWhenTheLastContextIsGone) {
  const Outcome outcome = Stackpoll(
      {"record", "--gpu", "kernels", "--", Built("tests/fake_cuda_program"), "ends-with-a-reset"},
      WithDoubles());
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("unsubscribed"));
  const Json report = ReportJson();
  EXPECT_THAT(WarningCodes(report), Not(Contains("gpu-unavailable")));
  EXPECT_FALSE(TheGpu(report)["kernels"].empty());
}

TEST_F(Agent, SaysSoIfCuptiRefusesToTurnPcSamplingOff) {
  const auto target =
      StartTarget({"fake_cuda_program", "blocking"}, {.environment = {"FAKE_CUPTI_FAULT=stuck"}});
  const Json report = Attach(*target, {"-n", "50", "--gpu", "lines"}, WithDoubles());
  EXPECT_THAT(WarningText(report, "gpu-agent-lingers"), HasSubstr("refused to turn PC sampling"));
  ExpectCleanExit(*target);
}

TEST_F(Agent, StepsDownToKernelsWhenCountersAreDenied) {
  const auto target =
      StartTarget({"fake_cuda_program", "blocking"}, {.environment = {"FAKE_CUPTI_FAULT=denied"}});
  const Json report = Attach(*target, {"-n", "2000", "-d", "4s"}, WithDoubles());
  ExpectGpuShares(report);
  EXPECT_EQ(report["gpus"][0]["level"], "kernels");
  EXPECT_THAT(WarningText(report, "gpu-lines-unavailable"), HasSubstr("NVreg_RestrictProfiling"));

  EXPECT_THAT(WarningCodes(Attach(*target, {"-n", "20", "--gpu", "kernels"}, WithDoubles())),
              Not(Contains("gpu-lines-unavailable")));
  const Outcome demanded = Stackpoll({target->pid_text(), "--gpu", "lines"}, WithDoubles());
  EXPECT_EQ(demanded.status, 1);
  EXPECT_THAT(demanded.err, HasSubstr("may not read GPU counters"));
  ExpectCleanExit(*target);
}

TEST_F(Agent, StepsDownToKernelsWithAnOldCuptiLittleMemoryOrCountersInUse) {
  for (const auto& [fault, cause] : {std::pair{"FAKE_CUPTI_FAULT=old", "older than CUDA 12.8"},
                                     std::pair{"FAKE_CUPTI_FAULT=held", "CounterAvailability"},
                                     std::pair{"FAKE_MEMORY_FULL=1", "(50 MB)"}}) {
    const auto target = StartTarget({"fake_cuda_program", "launchers"}, {.environment = {fault}});
    ChildOptions options = WithDoubles();
    if (Contains(fault, "held")) options.environment.emplace_back("FAKE_PM_FAULT=held");
    const Json report = Attach(*target, {"-n", "200"}, options);
    EXPECT_EQ(TheGpu(report)["level"], "kernels");
    EXPECT_THAT(WarningText(report, "gpu-lines-unavailable"), HasSubstr(cause));
    ExpectCleanExit(*target);
  }
}

TEST_F(Agent, LetsNoGraphThroughBeforePcSamplingIsOn) {
  const auto target = StartTarget({"fake_cuda_program", "graphs"});
  const Json report = Attach(*target, {"-n", "100"}, WithDoubles());
  EXPECT_GT(TheGpu(report).at("pc_samples").at("total"), 0);
  EXPECT_EQ(TheGpu(report).at("pc_samples").at("non_user"), 0);
  ExpectCleanExit(*target);
}

TEST_F(Agent, StepsDownToTheDeviceWithoutCupti) {
  const auto target = StartTarget({"fake_cuda_program", "blocking"});
  const Json report =
      Attach(*target, {"-n", "2000", "-d", "2s"}, WithDoubles(100, Path("missing.so")));
  ExpectHostShares(report);
  EXPECT_EQ(TheGpu(report)["level"], "device");
  EXPECT_THAT(WarningText(report, "gpu-unavailable"), HasSubstr("STACKPOLL_CUPTI"));
  EXPECT_EQ(TheGpu(Attach(*target, {"-n", "20"}, WithDoubles()))["level"], "lines")
      << "the remedy works";
  ExpectCleanExit(*target);
}

TEST_F(Agent, StepsDownWhenAnotherToolHasCupti) {
  const auto target =
      StartTarget({"fake_cuda_program", "blocking"}, {.environment = {"FAKE_CUPTI_FAULT=taken"}});
  EXPECT_THAT(WarningText(Attach(*target, {"-n", "20"}, WithDoubles()), "gpu-unavailable"),
              HasSubstr("another tool"));
  ExpectCleanExit(*target);
}

using NoAgent = EndToEnd;

TEST_F(NoAgent, TheProfileIsStillTakenWithAWarning) {
  std::filesystem::copy_file(Built("bin/stackpoll"), Path("stackpoll"));
  const auto target = StartTarget({"fake_cuda_program", "blocking"});
  const Outcome outcome =
      Child({Path("stackpoll"), target->pid_text(), "-n", "100"}, {.directory = Path("")}).Wait();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("waiting for GPU"));
  EXPECT_THAT(outcome.err, HasSubstr(kBuiltWithCuda ? "cannot read the GPU agent"
                                                    : "built without the CUDA toolkit"));
}

}  // namespace
}  // namespace stackpoll::test
