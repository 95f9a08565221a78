// Several profiles as one, and how processes are told apart.
#include "analysis/merge/merge.h"

#include <random>

#include "analysis/analysis.h"
#include "analysis/views/counted_stacks.h"
#include "profile/reader.h"
#include "profile/validate.h"
#include "report/json/json_format.h"
#include "tests/support/end_to_end.h"
#include "tests/support/sketch.h"

namespace stackpoll::test {
namespace {

struct SimulatedRank {
  double share = 0;  // Of line 1. Line 2 has the rest, and waits in MPI.
  double rate_hz = 200;
  double seconds = 1;
};

Profile RankProfile(const SimulatedRank& rank, std::int64_t number, std::mt19937_64& random) {
  Profile profile{.run = {.duration_ns = std::llround(rank.seconds * 1e9), .finished = true}};
  profile.processes = {{.pid = number, .rank = number, .command = "solver"}};
  profile.threads = {{.name = "solver", .main = true}};
  profile.frames = {{0, "/solver", "main", "/a.c", 1}, {1, "/solver", "main", "/a.c", 2}};
  profile.stacks = {{0, kNoId, 0}, {1, kNoId, 1}};
  const Id count = std::poisson_distribution<Id>(rank.rate_hz * rank.seconds)(random);
  for (Id id = 0; id < count; ++id) {
    const bool works = std::bernoulli_distribution(rank.share)(random);
    profile.instants.push_back({id, id * profile.run.duration_ns / count});
    profile.samples.push_back(
        {0, id, 1, works ? 0 : 1, std::string{works ? state::kCpu : state::kMpiWait}, true});
  }
  return profile;
}

Report MergeRanks(const std::vector<SimulatedRank>& ranks, std::mt19937_64& random) {
  Merger merger({});
  for (std::int64_t number = 0; const SimulatedRank& rank : ranks)
    merger.Add(RankProfile(rank, number++, random), "");
  return Analyze(std::move(merger).Finish(), {});
}

const auto& FirstLine(const Report& report) {
  return *std::ranges::find(report.groups[0].lines, 1,
                            [](const auto& line) { return line.place.line; });
}

TEST(Merging, IntervalsCoverTheTruthAndAreNoWiderThanStrataAllow) {
  const std::vector<std::vector<SimulatedRank>> jobs = {{{0.3}, {0.3}},
                                                        {{0.95}, {0.05}},
                                                        {{0.99}, {0.0}, {0.0}},
                                                        {{0.6, 30}, {0.1, 500}, {0.1, 200, 0.5}},
                                                        std::vector<SimulatedRank>(20, {0.03, 30})};
  std::mt19937_64 random(1);
  for (const std::vector<SimulatedRank>& job : jobs) {
    // Shares near 0 and 1 are covered far more often than 95%, so trials are spent on the others.
    const int usual_trials = job[0].share > 0.9 ? 600 : 2500;
    const int trials = IsStudy() ? 10'000 : usual_trials;
    double time = 0;
    double truth = 0;
    for (const SimulatedRank& rank : job) time += rank.seconds;
    for (const SimulatedRank& rank : job) truth += rank.share * rank.seconds / time;
    double covered = 0;
    double width = 0;
    for (int trial = 0; trial < trials; ++trial) {
      const Share share = FirstLine(MergeRanks(job, random)).total;
      covered += share.low <= truth && truth <= share.high ? 1 : 0;
      width += (share.high - share.low) / trials;
    }
    std::printf("  %zu ranks, truly %.3f: covered %.1f%%, %.3f wide\n", job.size(), truth,
                100 * covered / trials, width);
    EXPECT_GT(covered / trials, 0.95 - FourSigma(0.95, trials));
    // As one pool, these two would have 0.098.
    EXPECT_TRUE(&job != &jobs[1] || width < 0.055) << width;
  }
}

TEST(Merging, EveryViewWeighsFilesByTheirTimeAndNotByTheirRate) {
  std::mt19937_64 random(6);
  Merger merger({});
  for (int number = 0; const SimulatedRank& rank : {SimulatedRank{1, 100}, {0, 1000}}) {
    Profile profile = RankProfile(rank, number++, random);
    profile.frames[0].function = "Work";
    profile.gpus = {{.level = "kernels", .known_until_ns = profile.run.duration_ns}};
    profile.operations = {{0, std::string{operation_kind::kKernel}, "kernel"}};
    for (const SampleRow& sample : profile.samples) {
      if (sample.stack == 0) profile.activity.push_back({sample.first_instant});
    }
    merger.Add(std::move(profile), "");
  }
  const Analysis analysis(std::move(merger).Finish(), {});
  const Report& report = analysis.report();
  EXPECT_NEAR(report.gpus.at(0).busy.fraction, 0.5, 1e-9);
  ASSERT_EQ(report.whole_run.size(), 3);
  for (const RunShare& row : report.whole_run) EXPECT_NEAR(row.total.fraction, 0.5, 1e-9);
  const auto stacks = CountStacks(analysis, false).tracks.at(0).stacks;
  ASSERT_EQ(stacks.size(), 2);
  EXPECT_EQ(stacks.begin()->second, stacks.rbegin()->second);
}

TEST(Merging, EqualRanksSeldomDiffer) {
  const int trials = IsStudy() ? 10'000 : 300;
  std::mt19937_64 random(2);
  for (const std::size_t count : {2U, 16U}) {
    double flagged = 0;
    for (int trial = 0; trial < trials; ++trial) {
      const Report report = MergeRanks(std::vector<SimulatedRank>(count, {0.4}), random);
      flagged += FirstLine(report).spread->differing.empty() && !report.verdict->imbalance ? 0 : 1;
    }
    std::printf("  %zu equal ranks: flagged %.2f%%\n", count, 100 * flagged / trials);
    EXPECT_LT(flagged / trials, 0.05);
  }
}

TEST(Merging, NamesTheOneStraggler) {
  std::mt19937_64 random(3);
  std::vector<SimulatedRank> job(50, {0.5, 1000});
  job[17].share = 0.95;
  const Report report = MergeRanks(job, random);
  const Spread& spread = FirstLine(report).spread.value();
  ASSERT_EQ(spread.differing.size(), 1);
  EXPECT_EQ(spread.differing[0].process, 17);
  EXPECT_EQ(report.verdict->bound_by, "imbalance");
  EXPECT_EQ(report.verdict->imbalance->busiest.process, 17);
}

TEST(Merging, ARankThatWasSampledLateIsNotSaidToDiffer) {
  std::mt19937_64 random(4);
  Merger merger({});
  for (int number = 0; number < 30; ++number) {
    Profile profile = RankProfile({number == 0 ? 0.3 : 0.5, 2000}, number, random);
    if (number == 0) profile.run.missed = 1000;
    merger.Add(std::move(profile), "");
  }
  EXPECT_THAT(FirstLine(Analyze(std::move(merger).Finish(), {})).spread->differing,
              testing::IsEmpty());
}

TEST(Merging, LikeGpusBecomeOneWithTheSameShares) {
  const Profile one = ReadProfile(Source("tests/data/format-3.db"));
  std::mt19937_64 random(5);
  Merger merger({});
  merger.Add(RankProfile({0.5}, 0, random), "no GPU");
  for (const int pid : {1, 2}) {
    Profile copy = one;
    copy.processes[0].pid = pid;
    merger.Add(std::move(copy), "");
  }
  const Dataset merged = std::move(merger).Finish();
  ASSERT_EQ(FindInconsistency(merged), std::nullopt);
  const Json both = Json::parse(FormatJson(Analyze(merged, {})));
  const Json alone = Json::parse(FormatJson(Analyze(one, {})));
  ASSERT_EQ(both["gpus"].size(), 1);
  EXPECT_EQ(both["gpus"][0]["processes"], Json({1, 2}));
  for (const char* path : {"/busy", "/unknown", "/kernels/0/total", "/kernels/1/lines/0/total",
                           "/launched_by/0/total", "/starved_by/0/total"}) {
    const Json::json_pointer at(path);
    EXPECT_NEAR(Fraction(both["gpus"][0].at(at)), Fraction(alone["gpus"][0].at(at)), 1e-9) << path;
    EXPECT_LT(both["gpus"][0][at]["high"], alone["gpus"][0][at]["high"]) << path;
  }
  const Json& waits = Named(both["groups"], "name", "gpu_phases")["lines"][0]["waits_for"];
  EXPECT_NEAR(Fraction(waits.at(0)["share"]),
              Fraction(MainGroup(alone)["lines"][0]["waits_for"][0]["share"]), 1e-9);
}

TEST(Merging, SaysWhenFilesAreOfTwoRuns) {
  std::mt19937_64 random(6);
  Merger merger({});
  for (const int pid : {1, 2}) {
    Profile profile = RankProfile({0.5}, 0, random);
    profile.processes[0].pid = pid;
    merger.Add(std::move(profile), "");
  }
  EXPECT_EQ(std::move(merger).Finish().warnings.at(0).code, "mixed-jobs");
}

TEST(Nccl, KernelsAreCommunication) {
  Sketch sketch;
  const Id thread = sketch.Thread("train");
  const Id stack = sketch.Stack({Line("main", "/home/me/a.cu", 3)});
  const Id nccl = sketch.builder().InternOperation(
      "kernel", "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)");
  const Id gemm = sketch.builder().InternOperation("kernel", "gemm");
  sketch.rows().gpus.push_back({.level = "kernels", .known_until_ns = INT64_MAX});
  for (int i = 0; i < 400; ++i) {
    sketch.rows().activity.push_back({sketch.Instant(), 0, i % 4 == 0 ? gemm : nccl});
    sketch.Sample(thread, stack, state::kGpuWait);
  }
  const Json report = Json::parse(FormatJson(Analyze(sketch.Finish(), {})));
  EXPECT_EQ(Fraction(report["gpus"][0]["communication"]), 0.75);
  EXPECT_EQ(report["gpus"][0]["kernels"][0]["communication"], true);
  EXPECT_EQ(report["gpus"][0]["kernels"][1]["communication"], false);
  EXPECT_EQ(report["verdict"]["bound_by"], "communication");
}

}  // namespace
}  // namespace stackpoll::test
