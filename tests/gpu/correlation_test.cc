// From the agent's data to shares: on a recording from a real GPU, and on made-up cases.
#include <random>

#include "analysis/analysis.h"
#include "base/files/files.h"
#include "base/text.h"
#include "gpu/correlate/correlator.h"
#include "profile/reader.h"
#include "report/json/json_format.h"
#include "sampler/schedule.h"
#include "tests/gpu/hardware/self_timing.h"
#include "tests/support/matchers.h"
#include "tests/support/sketch.h"

namespace stackpoll::test {
namespace {

using namespace protocol;  // NOLINT(google-build-using-namespace)
constexpr std::int64_t kMs = 1'000'000;
constexpr std::int64_t kStart = 1000 * kMs;

// Puts the names into `names`, as AgentLink does, and returns the other messages.
std::vector<Message> Decode(const std::string& bytes, NameTable& names) {
  Decoder decoder;
  decoder.Feed(bytes);
  std::vector<Message> messages;
  while (auto message = decoder.Next()) {
    const auto* name = std::get_if<Name>(&*message);
    name != nullptr ? names.Add(name->text) : messages.push_back(std::move(*message));
  }
  return messages;
}

class Correlation : public testing::Test {
 protected:
  void AddInstant(std::int64_t start_ns, std::int64_t time_ns, Id stack, std::string_view state) {
    sketch_.builder().AddInstant({.time_ns = time_ns - start_ns});
    sketch_.Sample(thread_, stack, state);
    sample_times_.AddInstant(time_ns);
  }

  // An instant in the middle of each of 1000 milliseconds, and a device with two kernel names.
  void SetUpSecond(std::string_view state = state::kGpuWait) {
    correlator_.SetStart(FromMonotonicNs(kStart));
    const Id stack = sketch_.Stack({Line("main", "/home/me/a.cu", 3)});
    for (int i = 0; i < 1000; ++i) AddInstant(kStart, kStart + i * kMs + kMs / 2, stack, state);
    correlator_.Add(Device{.level = Level::kLines});
    for (const char* name : {"wide", "narrow", "wait"}) names_->Add(name);
  }

  void AddSpan(std::uint32_t name, int from_ms, int to_ms) {
    correlator_.Add(Timeline{{{kStart + from_ms * kMs, kStart + to_ms * kMs, 0, name, true}}});
  }

  Json Finish() {
    correlator_.Finish();
    return Json::parse(FormatJson(Analyze(sketch_.Finish(), {})));
  }

  Sketch sketch_;
  Id thread_ = sketch_.Thread("solver");
  SampleTimeIndex sample_times_;
  std::shared_ptr<NameTable> names_ = std::make_shared<NameTable>();
  Correlator correlator_{sketch_.builder(), sample_times_, names_};
};

// The host's side is rebuilt from the program's own log of the same seconds.
TEST_F(Correlation, ARealRecordingAgreesWithTheProgramsOwnTiming) {
  const std::string log = Source("tests/data/channel-steps.txt");
  std::vector<Message> messages =
      Decode(ReadFile(Source("tests/data/channel.bin")).value(), *names_);
  std::int64_t start = INT64_MAX;
  for (const Message& message : messages) {
    const auto* timeline = std::get_if<Timeline>(&message);
    for (const Span& span : timeline != nullptr ? timeline->spans : std::vector<Span>{}) {
      if (span.is_kernel) start = std::min(start, span.begin_ns);
    }
  }
  start += 250'000'000;  // A recording takes no samples while CUPTI settles.
  // The example may have changed since; a profile of the same run has its text as it was.
  const Profile same_run = ReadProfile(Source("tests/data/format-3.db"));
  const LineFinder line_with = [&](std::string_view marker) {
    const auto row = std::ranges::find_if(
        same_run.sources, [&](const SourceRow& r) { return Contains(r.text, marker); });
    return row != same_run.sources.end() ? static_cast<int>(row->line) : 0;
  };
  const auto line = [&](const char* marker) {
    return sketch_.Stack({Line("main", "gpu_phases.cu", line_with(marker))});
  };
  const Id host = line("// The host phase");
  const Id wait = line("// The wait");
  const std::vector<Step> steps = ReadSteps(log);
  correlator_.SetStart(FromMonotonicNs(start));
  Schedule schedule({.rate_hz = 5000, .duration = std::chrono::milliseconds(1700)},
                    FromMonotonicNs(start), 1);
  while (const auto instant = schedule.Next(0)) {
    const std::int64_t now = MonotonicNs(*instant);
    const Step& step = *std::prev(std::ranges::upper_bound(steps, now, {}, &Step::began));
    const bool on_host = now < step.began + step.host;
    AddInstant(start, now, on_host ? host : wait, on_host ? state::kCpu : state::kGpuWait);
  }
  for (Message& message : messages) {
    correlator_.Add(std::move(message));
    correlator_.Flush();
  }
  const Json report = Finish();
  ExpectAgreement(report, ReadSelfTiming(log), line_with);

  // By raw count, the one-warp kernel has next to none of the samples.
  const Profile& rows = sketch_.rows();
  double narrow = 0;
  for (const PcSampleRow& row : rows.pc_samples) {
    narrow += rows.operations[Index(row.operation)].name.starts_with("one_warp")
                  ? static_cast<double>(row.count)
                  : 0;
  }
  EXPECT_LT(narrow / report["gpus"][0]["pc_samples"]["total"].get<double>(), 0.02);
  EXPECT_GT(narrow, 0);
}

TEST_F(Correlation, EveryInstructionThatStallsInARealLoopAlsoIssues) {
  std::map<std::uint64_t, std::map<std::string, std::uint32_t>> loop;
  for (const Message& message :
       Decode(ReadFile(Source("tests/data/channel.bin")).value(), *names_)) {
    const auto* batch = std::get_if<protocol::PcBatch>(&message);
    if (batch == nullptr) continue;
    for (const protocol::PcCount& pc : batch->counts) {
      if (!Contains(*names_->Find(pc.function), "one_warp")) continue;
      const std::string& stall = *names_->Find(pc.stall);
      loop[AtItsInstruction(pc, stall).offset][stall] += pc.count;
    }
  }
  std::erase_if(loop, [](const auto& entry) {
    return std::ranges::none_of(entry.second, [](const auto& stall) { return stall.second > 20; });
  });
  EXPECT_GT(loop.size(), 10);
  for (auto& [offset, stalls] : loop) EXPECT_GT(stalls["selected"], 100) << offset;
}

TEST_F(Correlation, ADamagedRecordingStillGivesAValidProfile) {
  const std::string recording = ReadFile(Source("tests/data/channel.bin")).value();
  std::mt19937 random(1);
  for (int i = 0; i < 40; ++i) {
    std::string damaged = recording;
    for (int j = 0; j < 60; ++j) damaged[random() % damaged.size()] = static_cast<char>(random());
    Sketch sketch;
    const auto names = std::make_shared<NameTable>();
    Correlator correlator(sketch.builder(), sample_times_, names);
    correlator.SetStart(Time{});
    for (Message& message : Decode(damaged, *names)) correlator.Add(std::move(message));
    correlator.Finish();
    ASSERT_NO_THROW(FormatJson(Analyze(sketch.Finish(), {})));
  }
}

TEST_F(Correlation, TimeWithoutRecordsAtEitherEndIsUnknownAndNotIdle) {
  SetUpSecond();
  AddSpan(0, 100, 400);
  AddSpan(1, 300, 500);
  AddSpan(0, 700, 800);
  correlator_.Add(Stopped{.time_ns = kStart + 1000 * kMs, .work_unfinished = true});
  const Json report = Finish();
  const Json& gpu = report["gpus"][0];
  EXPECT_EQ(gpu["busy"]["hits"], 500);
  EXPECT_EQ(gpu["unknown"]["hits"], 300);
  EXPECT_GT(gpu["busy"]["high"], 0.8);
  EXPECT_EQ(Named(gpu["kernels"], "name", "narrow")["total"]["hits"], 200);
  EXPECT_EQ(Named(MainGroup(report)["lines"][0]["waits_for"], "name", "wide")["share"]["hits"],
            400);
}

TEST_F(Correlation, GapsAfterUnfinishedWorkMayHaveBegunAreUnknown) {
  SetUpSecond();
  AddSpan(0, 0, 100);
  AddSpan(0, 400, 500);
  AddSpan(0, 900, 1000);
  correlator_.Flush();
  correlator_.Add(Stopped{.time_ns = kStart + 300 * kMs, .work_unfinished = true});
  const Json report = Finish();
  EXPECT_EQ(report["gpus"][0]["busy"]["hits"], 300);
  EXPECT_EQ(report["gpus"][0]["unknown"]["hits"], 500);
  EXPECT_THAT(WarningCodes(report), testing::Contains("gpu-work-untimed"));
}

TEST_F(Correlation, WithoutAStopOnlyGapsThatAreSettledAreIdle) {
  SetUpSecond();
  AddSpan(0, 0, 100);
  AddSpan(0, 400, 500);
  AddSpan(0, 900, 1000);
  correlator_.Add(Settled{kStart + 300 * kMs});
  const Json report = Finish();
  EXPECT_EQ(report["gpus"][0]["busy"]["hits"], 300);
  EXPECT_EQ(report["gpus"][0]["unknown"]["hits"], 500);
}

TEST_F(Correlation, NonsenseCannotMakeRowsWithoutLimit) {
  SetUpSecond();
  const Span whole{kStart, kStart + 1000 * kMs, 0, 0, true};
  correlator_.Add(Timeline{std::vector<Span>(1'000'000, whole)});
  correlator_.Add(Device{.device = 1U << 30U});
  correlator_.Finish();
  EXPECT_LT(sketch_.rows().activity.size(), 5'000'000);
  EXPECT_EQ(sketch_.rows().gpus.size(), 1);
  EXPECT_EQ(sketch_.rows().warnings.at(0).code, "gpu-records-dropped");
}

TEST_F(Correlation, TheEndIsIdleIfNothingWasLeftRunning) {
  SetUpSecond();
  AddSpan(0, 0, 400);
  correlator_.Add(Stopped{.time_ns = kStart + 1000 * kMs});
  EXPECT_EQ(Finish()["gpus"][0]["unknown"]["hits"], 0);
}

TEST_F(Correlation, ASampleWithSkidWaitsForWhatRanWhenItsStackWasTaken) {
  correlator_.SetStart(FromMonotonicNs(kStart));
  correlator_.ExpectSkid();
  correlator_.Add(Device{});
  for (const char* name : {"earlier", "later"}) names_->Add(name);
  AddSpan(0, 0, 10);
  AddSpan(1, 10, 20);
  correlator_.Add(Timeline{.slow_calls = {{kStart, kStart + 10 * kMs, 41872}}});
  const Id stack = sketch_.Stack({Line("main", "/home/me/a.cu", 3)});
  for (int ms = 10; ms < 20; ++ms) {
    const Id instant = sketch_.builder().AddInstant({.time_ns = ms * kMs});
    sketch_.builder().AddSample(
        {.stack = stack, .state = std::string{state::kCudaApi}, .skidded = true});
    sample_times_.AddInstant(kStart + ms * kMs);
    sample_times_.AddSkidded({instant, thread_, 41872, true}, kStart + (ms - 10) * kMs + 1);
    correlator_.Flush();
  }
  const Json report = Finish();
  const Json& waits = MainGroup(report)["lines"][0]["waits_for"];
  EXPECT_EQ(waits.size(), 1);
  EXPECT_EQ(Named(waits, "name", "earlier")["share"]["hits"], 10);
  EXPECT_EQ(Named(report["gpus"][0]["kernels"], "name", "later")["total"]["hits"], 10);
}

TEST_F(Correlation, OnlyASlowCallWhileTheGpuWorksBecomesAWait) {
  SetUpSecond(state::kCudaApi);
  AddSpan(0, 0, 500);
  correlator_.Add(Timeline{.slow_calls = {{kStart + 300 * kMs, kStart + 900 * kMs, 41872},
                                          {kStart, kStart + 100 * kMs, 99}}});
  EXPECT_EQ(MainGroup(Finish())["states"]["gpu_wait"]["hits"], 200);
}

TEST_F(Correlation, LinesStarveTheGpuOnlyWhileItIsKnownToBeIdle) {
  SetUpSecond(state::kCpu);
  AddSpan(0, 100, 400);
  AddSpan(1, 300, 500);
  AddSpan(0, 700, 1000);
  const Json gpu = Finish()["gpus"][0];
  EXPECT_EQ(gpu["idle"]["hits"], 200);
  EXPECT_EQ(gpu["starved_by"][0]["line"], 3);
  EXPECT_EQ(gpu["starved_by"][0]["total"]["hits"], 200);
  EXPECT_GT(gpu["starved_by"][0]["total"]["high"], 0.3) << "it may have been idle at the start";
}

TEST_F(Correlation, CopiesKeepTheirKindOfMemory) {
  SetUpSecond();
  names_->Add("copy host to device");
  correlator_.Add(Timeline{
      {{.begin_ns = kStart, .end_ns = kStart + 100 * kMs, .name = 3, .memory = Memory::kPinned},
       {.begin_ns = kStart + 100 * kMs,
        .end_ns = kStart + 400 * kMs,
        .name = 3,
        .memory = Memory::kPageable}}});
  const Json copy = Finish()["gpus"][0]["copies"][0];
  EXPECT_EQ(copy["total"]["hits"], 400);
  EXPECT_EQ(copy["by_memory"]["pinned"]["hits"], 100);
  EXPECT_EQ(copy["by_memory"]["pageable"]["hits"], 300);
}

TEST_F(Correlation, EachOfTwoGpusHasItsOwnWorkAndLaunchers) {
  SetUpSecond();
  correlator_.Add(Device{.device = 5, .from_the_start = true});
  const Id stack = sketch_.Stack({Line("main", "/home/me/a.cu", 9)});
  correlator_.Add({.call = 7, .time = FromMonotonicNs(kStart)}, stack);
  correlator_.Add(Timeline{{{kStart, kStart + 250 * kMs, 5, 1, true, 7}}});
  AddSpan(0, 0, 500);
  correlator_.Add(Stopped{.time_ns = kStart + 1000 * kMs});
  const Json gpus = Finish()["gpus"];
  EXPECT_TRUE(gpus[0]["launched_by"].empty());
  EXPECT_NEAR(Fraction(gpus[0]["launcher_unknown"]), 0.5, 0.001);
  EXPECT_EQ(gpus[1]["kernels"].size(), 1);
  EXPECT_EQ(gpus[1]["launched_by"][0]["line"], 9);
  EXPECT_NEAR(Fraction(gpus[1]["launched_by"][0]["total"]), 0.25, 0.001);
}

}  // namespace
}  // namespace stackpoll::test
