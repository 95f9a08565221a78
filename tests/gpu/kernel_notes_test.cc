// What a report says of kernels whose lines it cannot give, or that would mislead.
#include "analysis/analysis.h"
#include "base/files/files.h"
#include "gpu/correlate/correlator.h"
#include "report/text/text_views.h"
#include "tests/support/end_to_end.h"
#include "tests/support/sketch.h"

namespace stackpoll::test {
namespace {

class KernelNotes : public testing::Test {
 protected:
  void SetUp() override {
    if (!kBuiltWithCuda) GTEST_SKIP() << "built without nvcc";
  }

  // A second in which both kernels of a cubin run, and have all but 30 of 2030 samples.
  static Report ReportOn(const std::string& cubin) {
    constexpr std::int64_t kSecond = 1'000'000'000;
    Sketch sketch;
    SampleTimeIndex sample_times;
    const auto names = std::make_shared<NameTable>();
    Correlator correlator(sketch.builder(), sample_times, names);
    correlator.SetStart(FromMonotonicNs(kSecond));
    const Id thread = sketch.Thread("solver");
    const Id stack = sketch.Stack({Line("main", "/home/me/a.cu", 3)});
    for (std::int64_t ns = 1; ns < kSecond; ns += kSecond / 200) {
      sketch.builder().AddInstant({.time_ns = ns});
      sketch.Sample(thread, stack, state::kGpuWait);
      sample_times.AddInstant(kSecond + ns);
    }
    correlator.Add(protocol::Device{.level = protocol::Level::kLines});
    for (const char* name : {"_Z5firstPfi", "_Z6secondPfi", "long_scoreboard"}) {
      names->Add(name);
    }
    correlator.Add(protocol::CubinImage{1, ReadFile(Built("tests/" + cubin)).value()});
    protocol::PcBatch batch{
        .begin_ns = kSecond, .end_ns = 2 * kSecond, .total = 2030, .dropped = 10, .non_user = 20};
    for (const std::uint32_t kernel : {0U, 1U}) {
      correlator.Add(protocol::Timeline{{{kSecond, 2 * kSecond, 0, kernel, true}}});
      batch.counts.push_back({.crc = 1, .function = kernel, .stall = 2, .count = 1000});
    }
    correlator.Add(batch);
    correlator.Finish();
    return Analyze(sketch.Finish(), {});
  }

  static Words CodesOf(const Report& report) {
    Words codes;
    for (const Warning& warning : report.warnings) codes.push_back(warning.code);
    return codes;
  }
};

TEST_F(KernelNotes, WithoutLineInfoKernelsHaveTheirTimesAndOneHint) {
  const Report report = ReportOn("no_lines.cubin");
  EXPECT_EQ(report.gpus.at(0).kernels.size(), 2);
  EXPECT_THAT(CodesOf(report), Contains("no-line-info").Times(1));
  EXPECT_THAT(CodesOf(ReportOn("hopper.cubin")), Not(Contains("no-line-info")));
}

TEST_F(KernelNotes, ABuildForDebuggingIsWarnedOfOnce) {
  EXPECT_THAT(CodesOf(ReportOn("debug.cubin")), Contains("gpu-debug-build").Times(1));
  EXPECT_THAT(CodesOf(ReportOn("hopper.cubin")), Not(Contains("gpu-debug-build")));
}

TEST_F(KernelNotes, DroppedAndNonUserSamplesAreShown) {
  EXPECT_THAT(FormatByLine(ReportOn("hopper.cubin"), {.width = 160}),
              HasSubstr("Of 2030 PC samples, 20 were outside the program's kernels and 10 were "
                        "dropped"));
}

}  // namespace
}  // namespace stackpoll::test
