// Reports of recordings of real GPU jobs. The tests in tests/gpu/hardware make them.
#include <fstream>

#include "base/text.h"
#include "profile/reader.h"
#include "tests/support/jobs.h"
#include "tests/support/kernel_faults.h"

namespace stackpoll::test {
namespace {

class RecordedJobs : public EndToEnd {
 protected:
  void SetUp() override {
    if (Which("xz").empty()) GTEST_SKIP() << "xz is not installed";
  }

  // Makes it the test's stackpoll.db.
  void Unpack(const std::string& job) const {
    const Words command = {"/bin/sh", "-c", R"(xz -dc "$0" >"$1")",
                           Source("tests/data/jobs/" + job + ".db.xz"), Path("stackpoll.db")};
    ASSERT_EQ(Child(command).Wait().status, 0);
  }
};

class RecordedJob : public RecordedJobs, public testing::WithParamInterface<KnownJob> {};
INSTANTIATE_TEST_SUITE_P(Each, RecordedJob, testing::ValuesIn(kKnownJobs), JobName);

TEST_P(RecordedJob, HasTheRightVerdict) {
  const KnownJob& job = GetParam();
  Unpack(job.name);
  const Json report = ReportJson();
  ExpectVerdict(job, Path("stackpoll.db"), Stackpoll({"report"}).out, report);
  const Json facts =
      Json::parse(std::ifstream(Source("tests/data/jobs/" + std::string{job.name} + ".json")));
  if (job.has_truth) ExpectAsTorchProfiler(report, facts);
  if (job.has_fix) ExpectGainWithinBound(report, facts.at("gain"));
}

TEST_F(RecordedJobs, NameTheFaultsOfKernels) {
  Unpack("faulty");
  ExpectFaults(Path("stackpoll.db"), Stackpoll({"report"}).out, ReportJson());
  EXPECT_THAT(Stackpoll({"annotate", "stream"}).out, HasSubstr("of it is caused here"));
  const std::string page = Stackpoll({"report", "-f", "html"}).out;
  for (const char* text : {"Bank conflicts", "is caused here", "at the hardware's limit"})
    EXPECT_THAT(page, HasSubstr(text));
}

TEST_F(RecordedJobs, HaveNoFaultInMendedKernels) {
  Unpack("mended");
  ExpectNoFaults(Path("stackpoll.db"), Stackpoll({"report"}).out, ReportJson());
}

TEST_F(RecordedJobs, NameTheNextLargestKernelUnlessItIsShownToBeSmaller) {
  Unpack("mended");
  const Json close = ReportJson();
  const Json& kernels = close["gpus"][0]["kernels"];
  ASSERT_GT(kernels[1]["total"]["high"], kernels[0]["total"]["low"]);
  EXPECT_THAT(close["verdict"]["text"].dump(),
              testing::ContainsRegex("seems to be .*\\(scramble .*may be as large"));
  Unpack("llama_training");
  EXPECT_THAT(ReportJson()["verdict"]["text"].dump(), HasSubstr("largest part is"));
}

TEST_F(RecordedJobs, FromOutsideNameTheStarvingLineInAnyFormOfReport) {
  Unpack("starving");
  std::filesystem::copy_file(Path("stackpoll.db"), Path("copy.db"));
  for (const Words& options : {Words{}, {"--from", "1s"}, {"stackpoll.db", "copy.db"}}) {
    const Json gpu = ReportJson(options)["gpus"][0];
    EXPECT_EQ(gpu["device"]["source"], "counters");
    EXPECT_NEAR(Fraction(gpu["device"]["busy"]), 0.6, 0.02);
    const auto line = std::ranges::find_if(gpu["starved_by"], [&](const Json& row) {
      return Contains(SavedText(Path("stackpoll.db"), row), "The starving phase");
    });
    ASSERT_NE(line, gpu["starved_by"].end());
    EXPECT_NEAR(Fraction((*line)["total"]), 0.4, FourSigma(0.4, 500));
  }
}

TEST_F(RecordedJobs, FromOutsideAreBoundByCopiesThatLeaveTheGpuIdle) {
  for (const char* job : {"pageable_outside", "pageable_copy_outside"}) {
    Unpack(job);
    const Json verdict = ReportJson()["verdict"];
    EXPECT_EQ(verdict["bound_by"], "copies") << job;
    EXPECT_EQ(verdict["top_line"]["gain"], nullptr) << "a copy may be waiting for kernels too";
  }
}

TEST_F(RecordedJobs, FromOutsideAreIdleDuringALineThatIsAlwaysThereAsSurelyAsAtAll) {
  Unpack("hidden_sync_outside");
  const Json gpu = ReportJson()["gpus"][0];
  const Json& always = gpu["starved_by"].at(0)["total"];
  EXPECT_LE(always["high"], gpu["idle"]["high"].get<double>() + Fraction(gpu["unknown"]));
  EXPECT_GT(always["low"], gpu["idle"]["low"].get<double>() - 0.05);
}

TEST_F(RecordedJobs, SayThatKernelsAreNotComparedWithAProfileFromOutside) {
  Unpack("pageable");
  std::filesystem::rename(Path("stackpoll.db"), Path("traced.db"));
  Unpack("pageable_outside");
  EXPECT_THAT(Stackpoll({"diff", "traced.db", "stackpoll.db"}).err,
              HasSubstr("only the first profile has the kernels of GPU 0"));
}

TEST_F(RecordedJobs, HaveTheSameRateOfLaunchesInAnySelectedTime) {
  Unpack("faulty");
  const auto rate = [&](const Words& options) {
    return Named(ReportJson(options)["gpus"][0]["kernels"], "name", "polynomial")["launches_per_s"]
        .get<double>();
  };
  const double whole = rate({});
  EXPECT_NEAR(rate({"--from", "2.9s", "--to", "3.4s"}), whole, 0.15 * whole);
  EXPECT_NEAR(rate({"--from", "4.2s"}), whole, 0.15 * whole);
}

TEST_F(RecordedJobs, DoNotGrowByTheAgentsMemory) {
  Unpack("compiled");
  const std::vector<UsageRow> readings = ReadProfile(Path("stackpoll.db")).usage;
  ASSERT_GT(readings.back().resident_bytes - readings.front().resident_bytes, 100 << 20);
  const Json memory = ReportJson()["processes"][0]["resident_bytes"];
  EXPECT_LT(memory["peak"].get<double>() - memory["start"].get<double>(), 10 << 20);
}

TEST_F(RecordedJobs, AreNotJudgedByAStartThatAloneWasTraced) {
  Unpack("withdrawn");
  const Json report = ReportJson();
  EXPECT_EQ(report["gpus"][0]["level"], "device");
  EXPECT_EQ(report["verdict"]["bound_by"], "launches");
  EXPECT_EQ(ReportJson({"--to", TimeInRemedy(report)})["gpus"][0]["kernels"].at(0)["label"],
            "spin");
}

TEST_F(RecordedJobs, ListOperatorsAndLayers) {
  Unpack("llama_training");
  const std::string operators = Stackpoll({"report", "--by", "operator"}).out;
  EXPECT_THAT(operators, testing::ContainsRegex("launched by +operator\n[^\n]*aten::mm\n"));
  const std::string layers = Stackpoll({"report", "--by", "layer"}).out;
  EXPECT_THAT(layers, HasSubstr("[backward pass]\n"));
  EXPECT_THAT(layers, HasSubstr("  model.layers.*.mlp\n"));
  EXPECT_THAT(Stackpoll({"report", "-f", "csv"}).out, HasSubstr("model.layers.0.mlp"));
}

TEST_F(RecordedJobs, AreSelectedByOperatorAndByLayer) {
  Unpack("wide_layer");
  const auto layer = [&](const Words& options) {
    return Fraction(Named(ReportJson(options)["gpus"][0]["layers"], "name", "Net")["total"]);
  };
  const Json gpu = ReportJson()["gpus"][0];
  const double block = Fraction(Named(gpu["layers"], "name", "blocks.7")["total"]);
  EXPECT_NEAR(layer({"--focus", "blocks.7"}), block, FourSigma(block, 1000));
  const double products = Fraction(Named(gpu["operators"], "name", "aten::addmm")["total"]);
  EXPECT_NEAR(layer({"--focus", "aten::addmm"}), products, FourSigma(products, 1000));
}

TEST_F(RecordedJobs, AreNeverIdleDuringALineForLongerThanAtAll) {
  Unpack("many_launches");
  const Json gpu = ReportJson()["gpus"][0];
  EXPECT_LE(gpu["starved_by"].at(0)["total"]["low"], gpu["idle"]["high"]);
}

TEST_F(RecordedJobs, SayWhyThereAreNoOperatorsOrLayers) {
  Unpack("slow_host");
  EXPECT_THAT(Stackpoll({"report", "--by", "operator"}).out, HasSubstr("No sample is inside"));
  EXPECT_THAT(Stackpoll({"report", "--by", "layer"}).out, HasSubstr("No sample is inside"));
}

TEST_F(RecordedJobs, OfJaxWaitForTheGpu) {
  Unpack("jax");
  const Json report = ReportJson();
  const double busy = Fraction(report["gpus"][0]["busy"]);
  EXPECT_GT(StateShare(MainGroup(report), "gpu_wait"), 0.9 * busy);
  EXPECT_LE(StateShare(MainGroup(report), "gpu_wait"), busy + 0.01);
}

TEST_F(RecordedJobs, OnOneGpuHaveTheMeanOfTheirLayers) {
  const auto layer = [](const Json& report) {
    return Fraction(Named(report["gpus"][0]["layers"], "name", "blocks.7.mlp")["total"]);
  };
  Unpack("wide_layer");
  const double first = layer(ReportJson());
  std::filesystem::rename(Path("stackpoll.db"), Path("first.db"));
  Unpack("hidden_sync_traced");
  const double mean = (first + layer(ReportJson())) / 2;
  EXPECT_NEAR(layer(ReportJson({"first.db", "stackpoll.db"})), mean, FourSigma(mean, 2000));
}

}  // namespace
}  // namespace stackpoll::test
