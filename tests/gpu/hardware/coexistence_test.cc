// Programs that poll the GPU, and ones that load a CUPTI of their own after an attach.
#include "tests/gpu/hardware/real_gpu.h"

namespace stackpoll::test {
namespace {

using PollingProgram = RealGpu;

TEST_F(PollingProgram, WaitsForTheGpuWithAndWithoutTheAgent) {
  for (const std::string name : {"stream", "sleep", "driver", "works"}) {
    const auto target = StartTarget({"cuda_polling", name});
    for (const char* level : {"off", "auto"}) {
      const Json report = Attach(*target, {"-n", "1000", "-r", "1000", "--gpu", level});
      const double waiting = StateShare(MainGroup(report), "gpu_wait");
      const double truth = name == "works" ? 0 : 0.6;
      std::printf("  %s, --gpu %s: waits %.1f%%, truly %.0f%%\n", name.c_str(), level,
                  100 * waiting, 100 * truth);
      EXPECT_NEAR(waiting, truth, FourSigma(truth, 1000)) << name << " " << level;
    }
    ExpectCleanExit(*target);
  }
}

class LateTorch : public RealGpu {
 protected:
  void SetUp() override {
    RealGpu::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    if (!PythonHas("torch") || !PythonHas("cupy")) GTEST_SKIP() << "it needs torch and CuPy";
  }

  // Attaches to a program that has not imported torch yet.
  std::unique_ptr<Child> StartAndAttach(ChildOptions options = {}) const {
    auto target = StartTarget({Which("python3"), Source("tests/targets/cuda/late_torch.py")});
    const Json report = Attach(*target, {"-n", "100"}, std::move(options));
    EXPECT_GT(TheGpu(report).at("pc_samples").at("total"), 0) << report["warnings"];
    return target;
  }

  // Returns how many events torch.profiler saw.
  static int ImportAndProfile(const Child& target) {
    target.Signal(SIGUSR1);
    const std::string output = target.AwaitOutput("events");
    std::printf("  %s", output.substr(output.find("profile has")).c_str());
    return std::stoi(output.substr(output.find("has ") + 4));
  }
};

TEST_F(LateTorch, SharesItsCuptiWithTheAgentAndIsSeenToPoll) {
  const auto target = StartAndAttach();
  EXPECT_GT(ImportAndProfile(*target), 0);
  ExpectOneCupti(*target);
  const Json group = MainGroup(Attach(*target, {"-n", "1000", "-r", "1000", "--gpu", "off"}));
  std::printf("  Python's loop waits %.1f%%, and is in other CUDA calls for %.1f%%\n",
              100 * StateShare(group, "gpu_wait"), 100 * StateShare(group, "cuda_api"));
  EXPECT_GT(StateShare(group, "gpu_wait"), StateShare(group, "cuda_api"));
  ExpectCleanExit(*target);
}

TEST_F(LateTorch, RunsBesideAnotherCopyOfCupti) {
  const std::string toolkit = Environment("CUDA_HOME").value_or("/usr/local/cuda");
  std::string cupti = toolkit + "/lib64/libcupti.so";
  if (!std::filesystem::exists(cupti)) cupti = toolkit + "/extras/CUPTI/lib64/libcupti.so";
  if (!std::filesystem::exists(cupti)) GTEST_SKIP() << "the toolkit has no CUPTI";
  const auto target = StartAndAttach({.environment = {"STACKPOLL_CUPTI=" + cupti}});
  ImportAndProfile(*target);
  const Json report = Attach(*target, {"-n", "100"});
  std::printf("  then %zu GPU, %s\n", report["gpus"].size(), report["warnings"].dump().c_str());
  ExpectCleanExit(*target);
}

}  // namespace
}  // namespace stackpoll::test
