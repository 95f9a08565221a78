// The agent's picks and the report's estimate together, on simulated streams of launches.
#include <random>

#include "analysis/analysis.h"
#include "gpu/agent/collectors/launch_picker.h"
#include "gpu/correlate/correlator.h"
#include "report/json/json_format.h"
#include "report/text/text_views.h"
#include "tests/support/end_to_end.h"
#include "tests/support/sketch.h"

namespace stackpoll::test {
namespace {

// A line that launches the one kernel `count` times in each step of the program.
struct Site {
  int count;
  double mean_us;
  std::uint64_t kind;  // What the agent can tell it apart by.
  bool in_library = false;
  bool whole = true;  // Its stack reaches the start of the thread.
};

struct Simulated {
  Report report;
  double truth = 0;  // The first site's part of the GPU's work.
  int picks = 0;

  const GpuReport& gpu() const { return report.gpus.at(0); }

  // The report's estimate of `truth`.
  Share FirstSite() const {
    for (const LaunchLine& line : gpu().launchers.lines) {
      if (line.place.line == 1) return line.of_work;
    }
    throw std::runtime_error("the first site is not in the report");
  }
};

// Factors for a kernel's length, with a mean of 1. A table is far quicker than a draw for each.
const std::vector<double>& Jitters() {
  static const std::vector<double> table = [] {
    std::mt19937 random(1);
    std::gamma_distribution gamma(4.0, 0.25);
    std::vector<double> factors(4096);
    for (double& factor : factors) factor = gamma(random);
    return factors;
  }();
  return table;
}

// One second of a GPU that is always busy.
Simulated SimulateLaunches(const std::vector<Site>& sites, unsigned seed) {
  constexpr std::int64_t kBegin = 1'000'000'000;
  constexpr std::int64_t kEnd = 2 * kBegin;
  constexpr std::int64_t kTenth = kBegin / 10;
  Sketch sketch;
  SampleTimeIndex sample_times;
  const auto names = std::make_shared<NameTable>();
  Correlator correlator(sketch.builder(), sample_times, names);
  correlator.SetStart(FromMonotonicNs(kBegin));
  correlator.Add(protocol::Device{.from_the_start = true});
  names->Add("kernel");
  const Id thread = sketch.Thread("solver");
  std::vector<Id> stacks;
  for (int line = 1; line <= std::ssize(sites); ++line) {
    const FrameRow library{.module = "/usr/lib/libengine.so", .function = "backward"};
    const bool own = !sites[stacks.size()].in_library;
    std::vector<FrameRow> frames{own ? Line("main", "/home/me/a.cu", line) : library};
    if (sites[stacks.size()].whole) frames.insert(frames.begin(), FrameRow{.function = "_start"});
    stacks.push_back(sketch.Stack(frames));
  }
  for (std::int64_t time = 0; time <= kEnd - kBegin; time += kTenth) {
    sketch.builder().AddInstant({.time_ns = time});
    sketch.Sample(thread, stacks[0]);
    sample_times.AddInstant(kBegin + time);
  }

  agent::LaunchPicker picker;
  picker.Start(seed);
  std::minstd_rand random(seed);
  const std::vector<double>& jitters = Jitters();
  Simulated result;
  std::vector<protocol::Span> spans;
  std::int64_t now = kBegin;
  std::uint32_t call = 0;
  const auto launch = [&](std::size_t site) {
    if (const std::optional<double> probability = picker.Pick(sites[site].kind, ++call)) {
      correlator.Add({call, FromMonotonicNs(now), 1, *probability}, stacks[site]);
      ++result.picks;
    }
    const std::int64_t end = std::min<std::int64_t>(
        now + 1 + std::llround(1000 * sites[site].mean_us * jitters[random() % jitters.size()]),
        kEnd);
    spans.push_back({.begin_ns = now, .end_ns = end, .is_kernel = true, .call = call});
    if (site == 0) result.truth += static_cast<double>(end - now) / (kEnd - kBegin);
    if (std::exchange(now, end) / kTenth == end / kTenth) return;
    picker.Learn(spans);
    picker.Age();
    correlator.Add(protocol::Timeline{std::exchange(spans, {})});
  };
  const auto has_time = [&] { return now < kEnd; };
  for (std::size_t site = 0; has_time(); site = (site + 1) % sites.size()) {
    for (int i = 0; i < sites[site].count && has_time(); ++i) launch(site);
  }
  correlator.Finish();
  // Not through a file, as Sketch::Finish() would, which takes longer than the simulation.
  sketch.builder().FlushOpenRuns();
  result.report = Analyze(sketch.rows(), {});
  return result;
}

struct Workload {
  const char* name;
  std::vector<Site> sites;
};
class Launches : public testing::TestWithParam<Workload> {};
INSTANTIATE_TEST_SUITE_P(
    Simulated, Launches,
    testing::Values(Workload{"Alike", {{9, 200, 1}, {1, 200, 1}}},
                    Workload{"LongAndShortAlike", {{1, 1800, 1}, {10, 100, 1}}},
                    Workload{"RareAndLong", {{1, 20000, 1}, {300, 60, 2}}},
                    Workload{"ManyKinds", {{3, 300, 1}, {9, 50, 2}, {1, 900, 3}, {5, 200, 4}}}),
    [](const auto& test) { return std::string{test.param.name}; });

TEST_P(Launches, IntervalsCoverTheTruthAndPicksAreBounded) {
  constexpr int kRuns = 500;  // For a floor of 91%.
  double covered = 0;
  double width = 0;
  for (unsigned seed = 1; seed <= kRuns; ++seed) {
    const Simulated run = SimulateLaunches(GetParam().sites, seed);
    const Share share = run.FirstSite();
    covered += share.low <= run.truth + 1e-5 && run.truth - 1e-5 <= share.high ? 1 : 0;
    width += (share.high - share.low) / kRuns;
    // With no launches behind it yet, the first second has several times the picks of later ones.
    ASSERT_LT(run.picks, 6 * agent::LaunchPicker::kPicksPerSecond);
  }
  std::printf("  covered %.0f of %d, %.1f points wide\n", covered, kRuns, 100 * width);
  EXPECT_GE(covered / kRuns, 0.95 - FourSigma(0.95, kRuns));
  EXPECT_LT(width, 0.15);
}

TEST(Launchers, WorkFromStacksWithNoLineOfTheUsersIsShownAsALibrarys) {
  const Simulated run = SimulateLaunches({{1, 200, 1}, {3, 200, 2, true}}, 1);
  const Json gpu = Json::parse(FormatJson(run.report))["gpus"][0];
  ASSERT_EQ(gpu["launched_by"].size(), 1U);
  EXPECT_NEAR(Fraction(gpu["launcher_library"]) / Fraction(gpu["busy"]), 1 - run.truth,
              FourSigma(run.truth, run.picks));
  EXPECT_LT(run.gpu().launchers.unknown.fraction, 0.01);
}

TEST(Launchers, WorkFromAStackThatBreaksOffInALibraryMayBeAnyLines) {
  const Simulated run = SimulateLaunches({{1, 200, 1}, {3, 200, 2, true, false}}, 1);
  EXPECT_EQ(run.gpu().launchers.library.fraction, 0);
  EXPECT_NEAR(run.gpu().launchers.unknown.fraction / run.gpu().busy.fraction, 1 - run.truth,
              FourSigma(run.truth, run.picks));
  EXPECT_GT(run.FirstSite().high, 0.99);
}

TEST(Launchers, ALibrarysAreShownWhenTheUsersLinesAreTooColdToShow) {
  const std::string text =
      FormatByLine(SimulateLaunches({{1, 1, 1}, {1, 10'000, 2, true}}, 1).report, {});
  EXPECT_NE(text.find("a library's own thread"), std::string::npos) << text;
}

TEST(LaunchPicker, SettlesAtItsRateHoweverManyLaunchesThereAre) {
  for (const std::uint32_t per_tenth : {100U, 20'000U}) {
    agent::LaunchPicker picker;
    picker.Start(1);
    double picked = 0;
    for (int tenth = 0; tenth < 60; ++tenth, picker.Age()) {
      for (std::uint32_t call = 0; call < per_tenth; ++call) {
        picked += picker.Pick(call % 3, call) && tenth >= 40 ? 1 : 0;
      }
    }
    constexpr double kInTwoSeconds = 2 * agent::LaunchPicker::kPicksPerSecond;
    EXPECT_NEAR(picked, kInTwoSeconds, 4 * std::sqrt(kInTwoSeconds) + 0.1 * kInTwoSeconds);
  }
}

}  // namespace
}  // namespace stackpoll::test
