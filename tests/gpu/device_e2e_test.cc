// The device level and the stages of `--gpu auto`, on the doubles of the driver, CUPTI and NVML.
#include <csignal>

#include "base/files/files.h"
#include "base/text.h"
#include "tests/fake_cuda/gpu_identity.h"
#include "tests/support/with_agent.h"

namespace stackpoll::test {
namespace {

// The program leaves its GPU idle for the first 40% of each period, of which 30% are on one line.
class FromOutside : public WithAgent {
 protected:
  static constexpr const char* kProgram = "tests/fake_cuda/program.cc";

  static ChildOptions With(const Words& settings) {
    ChildOptions options = WithDoubles(60);
    options.environment.insert(options.environment.end(), settings.begin(), settings.end());
    return options;
  }
  Json Watch(const Words& settings, const char* duration = "1s") const {
    return Attach(*target_, {"--gpu", "device", "-d", duration, "-r", "500"}, With(settings));
  }
  bool HasAgent() const {
    return Contains(ReadFile("/proc/" + target_->pid_text() + "/maps").value(), "stackpoll-agent");
  }

  void SetUp() override {
    WithAgent::SetUp();
    if (!IsSkipped()) target_ = StartTarget({"fake_cuda_program", "blocking"});
  }
  void TearDown() override {
    if (target_) ExpectCleanExit(*target_);
  }

  std::unique_ptr<Child> target_;
};

TEST_F(FromOutside, CountersTellWhichLineStarvesTheGpu) {
  const Json report = Watch({}, "2s");
  const Json& gpu = TheGpu(report);
  EXPECT_FALSE(HasAgent());
  EXPECT_EQ(gpu["level"], "device");
  EXPECT_EQ(gpu["name"], "Test Double");
  EXPECT_NEAR(Fraction(gpu["busy"]), 0.6, FourSigma(0.6, 1000));
  EXPECT_NEAR(LineShare(gpu["starved_by"], kProgram, "The host phase"), 0.3, FourSigma(0.3, 1000));
  EXPECT_EQ(gpu["kernels"], Json::array());
  const Json& device = gpu["device"];
  EXPECT_EQ(device["source"], "counters");
  EXPECT_EQ(device["shared"], false);
  EXPECT_NEAR(Fraction(device["memory"]), 0.6 * 0.8, FourSigma(0.48, 1000));
  EXPECT_EQ(Fraction(device["throttled"]["power"]), 1);
  EXPECT_EQ(device["memory_bytes"], 1 << 30);
  const std::string text = Stackpoll({"report"}).out;
  EXPECT_THAT(text, HasSubstr("1500 of 2000 MHz"));
  EXPECT_THAT(text, HasSubstr("(from PM sampling)"));
  EXPECT_THAT(Stackpoll({"report", "-f", "html"}).out, HasSubstr("memory bandwidth"));
}

TEST_F(FromOutside, StepsDownWhereCountersAreForAdministrators) {
  for (const auto& [setting, source] :
       {std::pair{"FAKE_NVML_GPM=1", "gpm"}, std::pair{"FAKE_NVML_GPM=", "load"}}) {
    const Json report = Watch({"FAKE_PM_FAULT=denied", setting});
    EXPECT_EQ(TheGpu(report)["device"]["source"], source);
    EXPECT_NEAR(Fraction(TheGpu(report)["busy"]), 0.6, 1e-6);
    EXPECT_EQ(TheGpu(report)["starved_by"], nullptr) << "these cannot tell when";
    EXPECT_THAT(WarningText(report, "gpu-counters-unavailable"), HasSubstr("NVreg_Restrict"));
  }
}

TEST_F(FromOutside, AHelperThatCrashesCostsOnlyItsOwnFigures) {
  for (const char* fault : {"FAKE_PM_FAULT=crash", "FAKE_NVML_CRASH=1"}) {
    const Json report = Watch({fault}, "2s");
    EXPECT_GT(report["duration_s"], 1.9);
    EXPECT_THAT(WarningText(report, "gpu-counters-unavailable"), HasSubstr("has died"));
    EXPECT_NEAR(Fraction(TheGpu(report)["busy"]), 0.6, 0.2) << "a period may be cut short";
  }
}

TEST_F(FromOutside, NobodyGetsTheWorkOnASharedCard) {
  const auto other = StartTarget({"fake_cuda_program", "blocking"});
  const Json report = Watch({"FAKE_NVML_USERS=" + target_->pid_text() + " " + other->pid_text()});
  const Json& gpu = TheGpu(report);
  EXPECT_EQ(gpu["device"]["shared"], true);
  EXPECT_NEAR(Fraction(gpu["device"]["busy"]), 0.6, FourSigma(0.6, 500));
  EXPECT_EQ(gpu["busy"]["hits"], 0);
  EXPECT_THAT(Stackpoll({"report"}).out, HasSubstr("Another process shares this GPU"));
}

TEST_F(FromOutside, UnderMigTheFiguresAreOfTheTargetsInstance) {
  const auto neighbour = StartTarget({"fake_cuda_program", "blocking"});
  const std::string pid = target_->pid_text();
  const Json report = Watch({"FAKE_NVML_MIG=" + pid});
  const Json& gpu = TheGpu(report);
  EXPECT_EQ(gpu["uuid"], "MIG" + fake_cuda::UuidText(fake_cuda::UuidBytesOf(pid)).substr(3));
  EXPECT_EQ(gpu["device"]["source"], "gpm");
  EXPECT_EQ(gpu["device"]["shared"], false);
  EXPECT_NEAR(Fraction(gpu["busy"]), 0.6, 1e-6);
  EXPECT_THAT(WarningText(report, "gpu-counters-unavailable"), HasSubstr("MIG divides the GPU"));
}

TEST_F(FromOutside, AProcessThatNoGpuListsGetsNoTable) {
  const auto other = StartTarget({"shares", "three-to-one"});
  const Json report = Attach(*other, {"--gpu", "device", "-n", "20"}, WithDoubles());
  EXPECT_EQ(report["gpus"], Json::array());
  EXPECT_THAT(WarningText(report, "gpu-unavailable"), HasSubstr("nvidia-smi"));
  EXPECT_EQ(Attach(*other, {"-n", "20"}, WithDoubles())["warnings"], Json::array());
}

TEST_F(FromOutside, NoHelperOutlivesAKilledProfiler) {
  const auto profiler =
      StartStackpoll({target_->pid_text(), "-q", "--gpu", "device", "-d", "10m"}, WithDoubles());
  AwaitSamples(1);
  const std::array helpers = {ChildrenNamed(profiler->pid(), "sp-gpu-meter").at(0),
                              ChildrenNamed(profiler->pid(), "sp-gpu-watch").at(0)};
  profiler->Signal(SIGKILL);
  profiler->Wait();
  for (const pid_t helper : helpers) {
    EXPECT_TRUE(Eventually([&] {
      return ReadFile("/proc/" + std::to_string(helper) + "/maps").value_or("").empty();
    }));
  }
  EXPECT_EQ(TheGpu(Watch({}))["device"]["source"], "counters");
}

TEST_F(FromOutside, AutoKeepsTheAgentOutOfAJobThatLaunchesTooOften) {
  const Json report = Attach(*target_, {"-d", "1s"}, With({"FAKE_PM_LAUNCHES=100000"}));
  EXPECT_FALSE(HasAgent());
  EXPECT_EQ(TheGpu(report)["level"], "device");
  EXPECT_THAT(WarningText(report, "gpu-agent-withheld"), HasSubstr("100,000 launches a second"));
  EXPECT_EQ(TheGpu(Attach(*target_, {"-n", "50", "--gpu", "lines"},
                          With({"FAKE_PM_LAUNCHES=100000"})))["level"],
            "lines");
}

TEST_F(FromOutside, AutoTakesTheHostsSharesBeforeItTracesABusyJob) {
  const Json report = Attach(*target_, {"-n", "2000", "-d", "6s"}, With({"FAKE_PM_LAUNCHES=6000"}));
  const Json& gpu = TheGpu(report);
  const double on_host = report["host_samples"];
  const double traced = gpu["samples"];
  EXPECT_EQ(gpu["level"], "lines");
  EXPECT_GT(std::min(on_host, traced), 700);
  EXPECT_LT(std::max(on_host, traced), 1300);
  // A stage need not be a whole number of periods, of which it has a dozen.
  const double edges = 0.25 / 12;
  const Json& waiting = RowAt(MainGroup(report)["lines"], kProgram, "The wait");
  EXPECT_EQ(waiting["total"]["n"], on_host);
  EXPECT_NEAR(Fraction(waiting["total"]), 0.6, FourSigma(0.6, on_host) + edges);
  const Json& relax = Named(gpu["kernels"], "name", "relax");
  EXPECT_NEAR(Fraction(relax["total"]), 0.4, FourSigma(0.4, traced) + edges);
  EXPECT_NEAR(Fraction(Named(waiting["waits_for"], "name", "relax")["share"]), 0.4,
              FourSigma(0.4, traced) + edges);
  EXPECT_NEAR(Fraction(relax["counters"]["memory"]), 0.8, 0.02);
  EXPECT_FALSE(relax["lines"].empty());
  EXPECT_THAT(Stackpoll({"report"}).out, HasSubstr("traced samples, and the host's shares from"));
  const Json first_stage = TheGpu(ReportJson({"--to", "2s"}));
  EXPECT_EQ(first_stage["level"], "device");
  EXPECT_NEAR(Fraction(first_stage["busy"]), 0.6, FourSigma(0.6, 600));
}

TEST_F(FromOutside, WithoutCountersAutoTellsTheLaunchesFromTheHostsSamples) {
  const auto launcher = StartTarget({"fake_cuda_program", "only-launches"});
  const ChildOptions denied = With({"FAKE_PM_FAULT=denied"});
  EXPECT_EQ(TheGpu(Attach(*launcher, {"-n", "300"}, denied))["level"], "device");
  EXPECT_EQ(TheGpu(Attach(*target_, {"-n", "300"}, denied))["level"], "lines");
  ExpectCleanExit(*launcher);
}

}  // namespace
}  // namespace stackpoll::test
