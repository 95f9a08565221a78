#include "tests/gpu/self_timing.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <fstream>

namespace stackpoll::test {

SelfTiming ReadSelfTiming(const std::string& log_path) {
  using Step = std::array<double, 8>;
  constexpr std::size_t kLength = 1;
  std::vector<Step> steps;
  std::ifstream log(log_path);
  for (Step s; log >> s[0] >> s[1] >> s[2] >> s[3] >> s[4] >> s[5] >> s[6] >> s[7];) {
    steps.push_back(s);
  }
  if (steps.empty()) throw std::runtime_error("no steps in " + log_path);
  std::ranges::sort(steps, {}, [](const Step& step) { return step[kLength]; });
  const double limit = 2 * steps[steps.size() / 2][kLength];
  Step sum{};
  for (const Step& step : steps) {
    for (std::size_t i = 0; i < sum.size() && step[kLength] <= limit; ++i) sum[i] += step[i];
  }
  const auto share = [&](std::size_t column) { return sum[column] / sum[kLength]; };
  return {share(2), share(3), share(4), share(5), share(6), share(7)};
}

void ExpectAgreement(const Json& report, const SelfTiming& truth) {
  constexpr const char* kSource = "examples/gpu_phases.cu";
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
  expect("host phase", LineShare(main["lines"], kSource, "// The host phase"), truth.host);
  expect("waiting line", LineShare(main["lines"], kSource, "// The wait"), truth.wait);
  expect("state gpu_wait", StateShare(main, "gpu_wait"), truth.wait);
  expect("fill_chip", Fraction(fill_chip.at("total")), truth.fill_chip);
  expect("  its long loop", LineShare(fill_chip["lines"], kSource, "The long loop"), truth.long_loop);
  expect("  its short loop", LineShare(fill_chip["lines"], kSource, "The short loop"), truth.short_loop);
  expect("one_warp", Fraction(one_warp.at("total")), truth.one_warp);
  expect("  its loop", LineShare(one_warp["lines"], kSource, "The lone loop"), truth.one_warp);
  for (const Json& line : main["lines"]) {
    if (line["line"] != LineWith(kSource, "// The wait")) continue;
    const Json& waits = line.at("waits_for");
    expect("waits for fill_chip", Fraction(Named(waits, "name", "fill_chip")["share"]), truth.fill_chip);
    expect("waits for one_warp", Fraction(Named(waits, "name", "one_warp")["share"]), truth.one_warp);
  }
}

}  // namespace stackpoll::test
