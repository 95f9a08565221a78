#include "tests/gpu/hardware/self_timing.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

namespace stackpoll::test {

std::vector<Step> ReadSteps(const std::string& log_path) {
  std::vector<Step> steps;
  std::ifstream log(log_path);
  for (Step s; log >> s.began >> s.length >> s.host >> s.wait >> s.fill_chip >> s.one_warp >>
               s.long_loop >> s.short_loop;) {
    steps.push_back(s);
  }
  if (steps.empty()) throw std::runtime_error("no steps in " + log_path);
  return steps;
}

SelfTiming ReadSelfTiming(const std::string& log_path) {
  std::vector<Step> steps = ReadSteps(log_path);
  std::ranges::sort(steps, {}, &Step::length);
  const std::int64_t limit = 2 * steps[steps.size() / 2].length;
  const auto sum = [&](std::int64_t Step::*column) {
    double total = 0;
    for (const Step& step : steps)
      total += step.length <= limit ? static_cast<double>(step.*column) : 0;
    return total;
  };
  const auto share = [&](std::int64_t Step::*column) { return sum(column) / sum(&Step::length); };
  return {share(&Step::host),     share(&Step::wait),      share(&Step::fill_chip),
          share(&Step::one_warp), share(&Step::long_loop), share(&Step::short_loop)};
}

int LineInTodaysExample(std::string_view marker) {
  return LineWith("examples/gpu_phases.cu", marker);
}

void ExpectAgreement(const Json& report, const SelfTiming& truth, const LineFinder& line_with) {
  const auto share_of = [&](const Json& owner, std::string_view marker) {
    return LineShare(owner.at("lines"), "gpu_phases.cu", line_with(marker));
  };
  const double samples = report.at("samples");
  const auto expect = [&](std::string_view what, double sampled, double timed) {
    const double tolerance = FourSigma(timed, samples) + 0.02;
    fmt::print("  {:<26} sampled {:5.1f}%   timed {:5.1f}%   allowed ±{:.1f}\n", what,
               100 * sampled, 100 * timed, 100 * tolerance);
    EXPECT_NEAR(sampled, timed, tolerance) << what;
  };
  ASSERT_EQ(report.at("gpus").size(), 1) << report.at("warnings");
  const Json& gpu = report["gpus"][0];
  ASSERT_EQ(gpu.at("level"), "lines") << report.at("warnings");
  fmt::print("{}, {} samples\n", gpu.at("name").get<std::string>(), samples);

  const Json& main = MainGroup(report);
  const Json& fill_chip = Named(gpu.at("kernels"), "name", "fill_chip");
  const Json& one_warp = Named(gpu.at("kernels"), "name", "one_warp");
  expect("host phase", share_of(main, "// The host phase"), truth.host);
  expect("waiting line", share_of(main, "// The wait"), truth.wait);
  expect("state gpu_wait", StateShare(main, "gpu_wait"), truth.wait);
  expect("fill_chip", Fraction(fill_chip.at("total")), truth.fill_chip);
  expect("  its long loop", share_of(fill_chip, "The long loop"), truth.long_loop);
  expect("  its short loop", share_of(fill_chip, "The short loop"), truth.short_loop);
  expect("one_warp", Fraction(one_warp.at("total")), truth.one_warp);
  expect("  its loop", share_of(one_warp, "The lone loop"), truth.one_warp);
  for (const Json& line : main["lines"]) {
    if (line["line"] != line_with("// The wait")) continue;
    const Json& waits = line.at("waits_for");
    expect("waits for fill_chip", Fraction(Named(waits, "name", "fill_chip")["share"]),
           truth.fill_chip);
    expect("waits for one_warp", Fraction(Named(waits, "name", "one_warp")["share"]),
           truth.one_warp);
  }
}

}  // namespace stackpoll::test
