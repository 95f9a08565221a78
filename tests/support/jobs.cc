#include "tests/support/jobs.h"

#include <fmt/format.h>

#include <set>

#include "base/text.h"
#include "profile/reader.h"

namespace stackpoll::test {

std::string SavedText(const std::string& profile, const Json& place) {
  for (const SourceRow& row : ReadProfile(profile).sources) {
    if (place["file"] == row.file && place["line"] == row.line) return row.file + " " + row.text;
  }
  return "";
}

void ExpectVerdict(const KnownJob& job, const std::string& profile, const std::string& text,
                   const Json& report) {
  SCOPED_TRACE(text);
  const Json& verdict = report.at("verdict");
  EXPECT_TRUE(job.bound_by == nullptr || verdict["bound_by"] == job.bound_by);
  EXPECT_THAT(SavedText(profile, verdict.at("top_line")), HasSubstr(job.cause));
  std::string findings;
  for (const Json& finding : verdict["findings"])
    findings += finding["code"].get<std::string>() + " ";
  EXPECT_EQ(findings, job.findings);
  EXPECT_THAT(verdict["text"].dump(), HasSubstr(job.says));
  EXPECT_LE(std::ranges::count(text, '\n'), 50);
  EXPECT_THAT(text, Not(HasSubstr("+0x")));
  EXPECT_THAT(text, Not(HasSubstr("torchinductor")));
  for (const char* code :
       {"no-line-info", "stale-source", "incomplete-stacks", "drift", "gpu-no-cubin"})
    EXPECT_THAT(WarningCodes(report), Not(testing::Contains(code)));

  const Json& gpu = report.at("gpus").at(0);
  EXPECT_LT(Fraction(gpu["launcher_library"]), 0.02);
  std::set<std::string> labels;
  for (const Json& kernel : gpu["kernels"]) labels.insert(kernel["label"]);
  for (const std::string& label : labels) EXPECT_LE(label.size(), 100) << label;
  EXPECT_EQ(labels.size(), gpu["kernels"].size());
}

void ExpectVerdictFromOutside(const KnownJob& job, const Json& report) {
  const Json& verdict = report.at("verdict");
  EXPECT_EQ(report.at("gpus").at(0)["level"], "device");
  EXPECT_TRUE(job.bound_by == nullptr || verdict["bound_by"] == job.bound_by) << verdict["text"];
}

std::string TimeInRemedy(const Json& report) {
  const std::string text = WarningText(report, "gpu-agent-withheld");
  const std::size_t first = text.find("--to ") + 5;
  return text.substr(first, text.find('`', first) - first);
}

void ExpectGainWithinBound(const Json& report, double gain) {
  const Json& verdict = report["verdict"];
  const Json& stated = verdict["top_line"]["gain"];
  fmt::print("  the fix gains {:.2f}x; the report allows {}\n", gain, stated.dump());
  const double busy = Fraction(report["gpus"][0]["busy"]);
  if (stated.is_null() && verdict["findings"].empty()) {
    // The change is to a decoy on the host.
    EXPECT_LE(gain * (busy - FourSigma(busy, report["gpus"][0]["samples"])), 1);
    return;
  }
  EXPECT_GT(gain, 1.2);
  if (stated.is_null()) return;
  const double rest = 1 / stated["times"].get<double>();
  EXPECT_LE(gain * (rest - FourSigma(rest, report["host_samples"])), 1);
}

void ExpectAsTorchProfiler(const Json& report, const Json& truth) {
  // The agent picks 200 launches a second.
  const Json& gpu = report["gpus"][0];
  const double picks = 200 * report["duration_s"].get<double>() * gpu["samples"].get<double>() /
                       report["samples"].get<double>();
  for (const char* kind : {"operators", "layers"}) {
    double worst = 0;
    int compared = 0;
    for (const auto& [name, part] : truth.at(kind).items()) {
      if (name.empty() || part < 0.02) continue;
      const auto row = std::ranges::find_if(
          gpu[kind], [&name = name](auto& one) { return one["name"] == name; });
      ASSERT_NE(row, gpu[kind].end()) << name;
      const double sampled = Fraction((*row)["total"]) / Fraction(gpu["busy"]);
      EXPECT_NEAR(sampled, part, FourSigma(part, picks)) << name;
      worst = std::max(worst, std::abs(sampled - part.get<double>()));
      ++compared;
    }
    EXPECT_GT(compared, 2) << kind;
    fmt::print("  {} {} are within {:.1f} points of torch.profiler's\n", compared, kind,
               100 * worst);
  }
}

}  // namespace stackpoll::test
