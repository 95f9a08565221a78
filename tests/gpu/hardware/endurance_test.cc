// Many attaches to one process: what they leave behind, and how often their intervals are right.
#include <fmt/format.h>

#include <cmath>
#include <csignal>
#include <random>
#include <thread>

#include "process/process.h"
#include "process/procfs.h"
#include "profile/reader.h"
#include "tests/gpu/hardware/real_gpu.h"

namespace stackpoll::test {
namespace {

using namespace std::chrono_literals;

struct Footprint {
  double host_mb = 0;
  double gpu_mb = 0;
  std::ptrdiff_t files = 0;
  std::size_t threads = 0;

  static Footprint Of(const Child& target) {
    std::this_thread::sleep_for(300ms);  // For the agent's thread to end.
    const Process process(target.pid());
    const std::string status = process.ReadThreadFile(target.pid(), "status");
    const Words query = {Which("nvidia-smi"), "--query-gpu=memory.used", "--format=csv,noheader"};
    const std::filesystem::directory_iterator open("/proc/" + target.pid_text() + "/fd");
    return {std::stod(std::string{StatusField(status, "RssAnon")}) / 1024,
            std::stod(Child(query).Wait().out), std::distance(begin(open), end(open)),
            process.ThreadCount()};
  }

  void Print(std::string_view when) const {
    fmt::print("  {}: {:.1f} MB on the host, {:.0f} MB on the GPU, {} files, {} threads\n", when,
               host_mb, gpu_mb, files, threads);
  }
};

void ExpectNoGrowth(const Footprint& early, const Child& target) {
  const Footprint late = Footprint::Of(target);
  late.Print("after 100");
  // A tenth of a megabyte for each cycle; the allocator keeps some of what is freed.
  EXPECT_LT(late.host_mb, early.host_mb + 8);
  EXPECT_LE(late.gpu_mb, early.gpu_mb);
  EXPECT_LE(late.files, early.files);
  EXPECT_LE(late.threads, early.threads);
}

class Cycles : public RealGpu, public testing::WithParamInterface<std::string> {};
INSTANTIATE_TEST_SUITE_P(RealGpu, Cycles, testing::Values("five-threads", "graph", "torch"));

TEST_P(Cycles, AHundredLeaveTheProgramAsItWas) {
  constexpr int kSettled = 20;
  const bool python = GetParam() == "torch";
  if (python && !PythonHas("torch")) GTEST_SKIP() << "torch is not installed";
  const auto target = python ? StartFramework("torch") : StartTarget({"cuda_cases", GetParam()});
  Footprint::Of(*target).Print("before");
  Footprint early;
  for (int cycle = 1; cycle <= 100; ++cycle) {
    const Json report = Attach(*target, {"-n", "10", "--gpu", "lines"});
    ASSERT_FALSE(TheGpu(report)["kernels"].empty()) << "cycle " << cycle;
    if (cycle == kSettled) (early = Footprint::Of(*target)).Print("after 20");
  }
  ExpectNoGrowth(early, *target);
  ExpectCleanExit(*target);
}

using Endurance = RealGpu;

// CUPTI starts with room for 300,000 records on the GPU, and the long profile makes more than that.
TEST_F(Endurance, ALongProfileAfterShortOnesTakesNoMoreGpuMemory) {
  for (const char* level : {"lines", "kernels"}) {
    const auto target = StartTarget({"cuda_cases", "five-threads"});
    for (int cycle = 1; cycle <= 15; ++cycle) Attach(*target, {"-n", "10", "--gpu", level});
    const Footprint early = Footprint::Of(*target);
    const Json report = Attach(*target, {"-d", "10s", "--gpu", level});
    EXPECT_THAT(WarningCodes(report), Not(testing::Contains("gpu-records-dropped"))) << level;
    EXPECT_LE(Footprint::Of(*target).gpu_mb, early.gpu_mb) << level;
    ExpectCleanExit(*target);
  }
}

// CUPTI reuses its buffers in order, so the record of a kernel that never ends keeps all from it.
TEST_F(Endurance, GpuMemoryStaysBoundedBehindAKernelThatNeverEnds) {
  for (const char* level : {"kernels", "lines"}) {
    SCOPED_TRACE(level);
    std::filesystem::remove(Path("stackpoll.db"));
    const auto target = StartTarget({"cuda_cases", "tiny-beside-endless"});
    const auto profiler = StartStackpoll({target->pid_text(), "-q", "-d", "10m", "--gpu", level});
    AwaitSamples(50);
    const Footprint before = Footprint::Of(*target);
    target->Signal(SIGUSR1);
    const double launched_by_s = ReportJson()["duration_s"].get<double>() + 1;
    const auto is_cut = [&] {
      std::this_thread::sleep_for(200ms);
      return std::ranges::count(WarningCodes(ReportJson()), "gpu-tracing-cut") > 0;
    };
    EXPECT_TRUE(Eventually(is_cut, 30s));
    std::this_thread::sleep_for(4s);  // In which tracing would take more.
    ExpectCleanExit(*profiler);
    const Footprint after = Footprint::Of(*target);
    before.Print("before");
    after.Print("after");
    EXPECT_LE(after.gpu_mb, before.gpu_mb + 40);
    const Json report = ReportJson({"--from", fmt::format("{:.1f}s", launched_by_s)});
    EXPECT_GT(TheGpu(report)["busy"]["high"], 0.99);
    ExpectCleanExit(*target);
  }
}

// Three attaches that each caught a thread in a query would be enough to take it off the gate.
TEST_F(Endurance, ThreadsThatAreMostlyInQueriesStayBehindTheGate) {
  const auto target = StartTarget({"cuda_cases", "queries"});
  for (int cycle = 1; cycle <= 20; ++cycle) {
    const Json report = Attach(*target, {"-n", "10", "--gpu", "lines"});
    ASSERT_THAT(WarningCodes(report), Not(testing::Contains("gpu-unavailable"))) << cycle;
    ASSERT_FALSE(TheGpu(report)["kernels"].empty()) << cycle;
  }
  ExpectCleanExit(*target);
}

TEST_F(Endurance, TheProfilerCanBeKilledAtAnyMoment) {
  std::mt19937 random(1);
  const auto target = StartTarget({"cuda_cases", "five-threads"});
  for (unsigned latest_ms = 20; latest_ms < 1000; latest_ms += latest_ms / 3) {
    const auto profiler = StartStackpoll({target->pid_text(), "-d", "10m", "--gpu", "lines"});
    std::this_thread::sleep_for(1ms * (latest_ms - random() % (latest_ms / 4)));
    profiler->Signal(SIGKILL);
    profiler->Wait();
  }
  const Json report = Attach(*target, {"-n", "100", "--gpu", "lines"});
  EXPECT_FALSE(KernelLines(report, "spin").empty());
  ExpectCleanExit(*target);
}

// CUPTI reads much without locks, and such a race may otherwise take thousands of attaches.
TEST_F(Endurance, ThreadsCanBePreemptedAnywhereAndTouchNoFreedMemory) {
  const auto survives = [&](const char* name, int cycles, const Words& arguments) {
    const auto target = StartTarget(
        {"cuda_cases", name}, {.environment = {"LD_PRELOAD=" + Built("tests/libwiden_races.so")}});
    ASSERT_THAT(ReadFile("/proc/" + target->pid_text() + "/maps").value(),
                HasSubstr("libwiden_races.so"));
    for (int cycle = 1; cycle <= cycles; ++cycle) {
      const Json report = Attach(*target, arguments);
      ASSERT_FALSE(KernelLines(report, "spin").empty()) << "cycle " << cycle << report["warnings"];
    }
    ExpectCleanExit(*target);
  };
  survives("five-threads", 40, {"-d", "0.2s", "--gpu", "lines"});
  survives("five-slow-threads", 10, {"-d", "1s"});
}

// A second's profile goes through every stage in about 2.3 s.
TEST_F(Endurance, AStagedProfileCanBeKilledAtAnyMoment) {
  std::mt19937 random(1);
  const auto target = StartTarget({"cuda_cases", "five-slow-threads"});
  for (unsigned earliest_ms = 0; earliest_ms < 2400; earliest_ms += 80) {
    const auto profiler = StartStackpoll({target->pid_text(), "-d", "1s"});
    std::this_thread::sleep_for(1ms * (earliest_ms + random() % 80));
    profiler->Signal(SIGKILL);
    profiler->Wait();
  }
  const Json report = Attach(*target, {"-d", "2s"});
  EXPECT_FALSE(KernelLines(report, "spin").empty());
  ExpectCleanExit(*target);
}

TEST_F(Endurance, AHundredStagedProfilesLeaveTheProgramAsItWas) {
  const auto target = StartTarget({"cuda_cases", "five-slow-threads"});
  Footprint early;
  int with_counters = 0;
  for (int cycle = 1; cycle <= 100; ++cycle) {
    const Json report = Attach(*target, {"-d", "1s"});
    ASSERT_FALSE(KernelLines(report, "spin").empty()) << "cycle " << cycle << report["warnings"];
    ASSERT_THAT(WarningCodes(report), Not(testing::Contains("gpu-ended-early")))
        << "cycle " << cycle << " after " << report["duration_s"]
        << " s: " << target->Terminate().err;
    with_counters += std::ranges::any_of(ReadProfile(Path("stackpoll.db")).kernel_runs,
                                         &KernelRunRow::metered_ns)
                         ? 1
                         : 0;
    if (cycle == 20) (early = Footprint::Of(*target)).Print("after 20");
  }
  fmt::print("  {} reached the stage of the counters\n", with_counters);
  EXPECT_GT(with_counters, 50);
  ExpectNoGrowth(early, *target);
  ExpectCleanExit(*target);
}

TEST_F(Endurance, IntervalsCoverTheTruthAndAreNotTooWide) {
  // With this many, a row fails below 89% coverage. The rows share their profiles, so they cannot
  // be pooled as independent trials.
  constexpr int kProfiles = 200;
  constexpr const char* kProgram = "tests/targets/cuda/known_shares.cu";
  struct Row {
    const char* name;
    double truth;
    std::vector<Json> shares;
  };
  std::vector<Row> rows = {{"the kernel with two calls", 0.3},
                           {"the one-warp kernel", 0.2},
                           {"first call site", 0.24},
                           {"second call site", 0.06},
                           {"first call site, in its kernel", 0.8}};
  // If all launches were alike, PC samples would give the same division every time.
  const auto target = StartTarget({"known_shares", "uneven-inlining"});
  std::ptrdiff_t widened = 0;
  for (int i = 0; i < kProfiles; ++i) {
    const Json report = Attach(*target, {"-n", "1000", "-d", "1s", "--gpu", "lines"});
    widened += std::ranges::count(WarningCodes(report), "late-samples");
    const Json& kernels = TheGpu(report)["kernels"];
    const Json& first = RowAt(KernelLines(report, "two_calls"), kProgram, "The first call site");
    rows[0].shares.push_back(Named(kernels, "name", "two_calls")["total"]);
    rows[1].shares.push_back(Named(kernels, "name", "busy")["total"]);
    rows[2].shares.push_back(first["total"]);
    rows[3].shares.push_back(
        RowAt(KernelLines(report, "two_calls"), kProgram, "The second call site")["total"]);
    rows[4].shares.push_back(first["in_kernel"]);
  }
  fmt::print("  {} of {} profiles had late samples\n", widened, kProfiles);
  for (const auto& [name, truth, shares] : rows) {
    double covered = 0;
    double width = 0;
    double mean = 0;
    double squares = 0;
    for (const Json& share : shares) {
      covered += share["low"] <= truth && truth <= share["high"] ? 1 : 0;
      width += (share["high"].get<double>() - share["low"].get<double>()) / kProfiles;
      mean += Fraction(share) / kProfiles;
    }
    for (const Json& share : shares) squares += std::pow(Fraction(share) - mean, 2);
    const double called_for = 2 * 1.96 * std::sqrt(squares / (kProfiles - 1));
    fmt::print(
        "  {:<32} truly {:4.1f}%, mean {:5.2f}%, covered {} of {}, width {:.2f} points, {:.2f} "
        "times the spread's\n",
        name, 100 * truth, 100 * mean, covered, kProfiles, 100 * width, width / called_for);
    EXPECT_GE(covered / kProfiles, 0.95 - FourSigma(0.95, kProfiles)) << name;
    EXPECT_LE(width, 2 * called_for) << name;
  }
  ExpectCleanExit(*target);
}

}  // namespace
}  // namespace stackpoll::test
