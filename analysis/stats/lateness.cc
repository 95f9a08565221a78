#include "analysis/stats/lateness.h"

#include <fmt/format.h>

#include "analysis/names/names.h"

namespace stackpoll {
namespace {

// Less than half a percentage point changes no decision.
constexpr double kLeastUncertainty = 0.005;

// Lateness biases shares only if it depends on what the target does. A timer that fires late on an
// idle core does not, and in virtual machines 100 µs of that is common. Waiting for a core does:
// the wait tends to end when the target goes to sleep.
bool IsLate(const InstantRow& instant) {
  return instant.queued_ns > 50'000 || instant.lateness_ns > 1'000'000;
}

std::string_view Remedy(const Report& report, bool python) {
  if (report.uncertain <= report.late + report.run.missed) {
    return "Leave stackpoll a free core, run it as root, or lower --rate";
  }
  if (python) return "See python-frames-changed";
  if (std::ranges::count(report.processes, "perf", &ProcessRow::engine) > 0) {
    return "Threads that last and switch under 5000 times a second are free of that. For those "
           "that live under 100 ms, --engine ptrace is closer";
  }
  return "The perf engine is free of that for threads that last and switch under 5000 times a "
         "second; `stackpoll doctor` says how to get it";
}

}  // namespace

bool MayBeBiased(const InstantRow& instant) { return instant.uncertain || IsLate(instant); }

std::vector<double> UncertaintyByProcess(const Dataset& profile) {
  std::vector<double> uncertainties(profile.processes.size());
  for (const Part& part : profile.Files()) {
    const auto count = std::count_if(profile.instants.begin() + part.first_instant,
                                     profile.instants.begin() + part.end_instant, MayBeBiased);
    const std::int64_t due =
        std::max<std::int64_t>(part.end_instant - part.first_instant + part.missed, 1);
    std::fill(uncertainties.begin() + part.first_process, uncertainties.end(),
              static_cast<double>(count + part.missed) / static_cast<double>(due));
  }
  return uncertainties;
}

Estimator EstimatorFor(const Dataset& profile, const AnalysisOptions& options) {
  Estimator estimator(options.confidence, options.method);
  const std::int64_t biased = std::ranges::count_if(profile.instants, MayBeBiased);
  const std::int64_t due = std::ssize(profile.instants) + profile.run.missed;
  const double uncertainty = static_cast<double>(biased + profile.run.missed) /
                             static_cast<double>(std::max<std::int64_t>(due, 1));
  // The smaller a share, the narrower its interval; nobody acts on one under 1%.
  const Share smallest = estimator.Binomial(0.01, static_cast<double>(profile.instants.size()));
  estimator.set_uncertainty(uncertainty, std::max(smallest.high - smallest.low, kLeastUncertainty));
  return estimator;
}

void ReportLateness(const Profile& profile, const Estimator& estimator, Report& report) {
  report.late = std::ranges::count_if(profile.instants, IsLate);
  report.uncertain = std::ranges::count_if(
      profile.instants, [](const InstantRow& row) { return row.uncertain && !IsLate(row); });
  const auto uncertainty_of = [&](const GroupReport& group) {
    return group.idle ? 0 : estimator.UncertaintyOf(group.trials);
  };
  const auto worst = std::ranges::max_element(report.groups, {}, uncertainty_of);
  const double most = worst == report.groups.end() ? 0 : uncertainty_of(*worst);
  if (estimator.UncertaintyOf({}) == 0 && most == 0) return;

  const std::int64_t uncertain = report.uncertain;
  std::string counts =
      fmt::format("{} were served late and {} missed", report.late, report.run.missed);
  const bool python = HasWarning(report.warnings, "python-frames-changed");
  if (python) {
    counts += fmt::format(", and at {} a thread's place is in doubt", uncertain);
  } else if (uncertain > 0) {
    counts += fmt::format(
        ", and at {} a thread was going to sleep or exiting, or may have been in a call that a "
        "stop would disturb, so that its place is in doubt",
        uncertain);
  }
  std::string points = fmt::format("{:.1f} points", 100 * estimator.uncertainty());
  if (most >= estimator.uncertainty() + 0.001) {
    points += fmt::format(", or by {:.1f} in {}, whose number of threads varies", 100 * most,
                          GroupLabel(*worst));
  }
  report.warnings.push_back(
      {"late-samples",
       fmt::format("of {} instants, {}, which could move any share by {}; narrower "
                   "intervals are widened by that. {}",
                   report.samples + report.run.missed, counts, points, Remedy(report, python))});
}

}  // namespace stackpoll
