#include "report/precision.h"

namespace stackpoll {
namespace {

std::vector<Share> SharesToJudge(const Report& report, bool lasting_only) {
  std::vector<Share> shares;
  for (const GroupReport& group : report.groups) {
    // The threads of a group that is seldom there may be gone for good.
    if (group.idle || (lasting_only && 2 * group.samples < report.samples)) continue;
    for (const NamedShare& state : group.states) shares.push_back(state.share);
    for (const LineShare& line : group.lines) shares.insert(shares.end(), {line.total, line.self});
  }
  for (const GpuReport& gpu : report.gpus) {
    shares.push_back(gpu.busy);
    for (const KernelReport& kernel : gpu.kernels) {
      shares.push_back(kernel.total);
      for (const KernelLine& line : kernel.lines) shares.push_back(line.total);
    }
  }
  return shares;
}

}  // namespace

bool IsPrecise(const Share& share, const Estimator& estimator, double margin) {
  const Share plain = estimator.Binomial(share.fraction, share.n);
  const double worst = std::clamp(0.5, plain.low, plain.high);
  const double z = estimator.z();
  return share.n >= z * z * worst * (1 - worst) / (margin * margin) &&
         std::max(plain.high - plain.fraction, plain.fraction - plain.low) <= margin;
}

bool IsPrecise(const Report& report, const Estimator& estimator, double margin) {
  // A line that has not been seen yet has an interval too.
  return IsPrecise(Share{.n = static_cast<double>(report.samples)}, estimator, margin) &&
         std::ranges::all_of(SharesToJudge(report, true), [&](const Share& share) {
           return IsPrecise(share, estimator, margin);
         });
}

double WidestMargin(const Report& report) {
  double widest = report.samples > 0 ? 0 : 1;
  for (const Share& share : SharesToJudge(report, false)) {
    widest = std::max({widest, share.high - share.fraction, share.fraction - share.low});
  }
  return widest;
}

}  // namespace stackpoll
