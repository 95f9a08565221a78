#include "analysis/stats/lateness.h"

#include <fmt/format.h>

#include "analysis/names/names.h"

namespace stackpoll {
namespace {

// Less than half a percentage point changes no decision.
constexpr double kLeastUncertainty = 0.005;

std::int64_t CountUncertain(const Profile& profile) {
  std::vector<bool> uncertain(profile.instants.size());
  for (const SampleRow& run : profile.samples) {
    if (run.uncertain && !profile.threads[Index(run.thread)].profiler)
      std::fill_n(uncertain.begin() + run.first_instant, run.count, true);
  }
  return std::ranges::count_if(profile.instants,
                               [&, i = std::size_t{0}](const InstantRow& row) mutable {
                                 return (uncertain[i++] || row.uncertain) && !row.IsLate();
                               });
}

std::string_view Remedy(const Report& report, bool from_lateness) {
  if (from_lateness) return "Leave stackpoll a free core, run it as root, or lower --rate";
  if (std::ranges::count(report.processes, "perf", &ProcessRow::engine) > 0) {
    return "That happens to threads that live for only milliseconds, or that switch all the time "
           "and lack a core";
  }
  return "The perf engine is free of most of that; `stackpoll doctor` says how to get it";
}

}  // namespace

std::vector<double> UncertaintyByProcess(const Dataset& profile) {
  std::vector<double> uncertainties(profile.processes.size());
  for (const Part& part : profile.Files()) {
    const auto count = std::count_if(profile.instants.begin() + part.first_instant,
                                     profile.instants.begin() + part.end_instant,
                                     [](const InstantRow& row) { return row.uncertain; });
    const std::int64_t due =
        std::max<std::int64_t>(part.end_instant - part.first_instant + part.missed, 1);
    std::fill(uncertainties.begin() + part.first_process, uncertainties.end(),
              static_cast<double>(count + part.missed) / static_cast<double>(due));
  }
  return uncertainties;
}

Estimator EstimatorFor(const Dataset& profile, const AnalysisOptions& options) {
  Estimator estimator(options.confidence, options.method);
  const std::int64_t biased = std::ranges::count_if(profile.instants, &InstantRow::uncertain);
  const std::int64_t due = std::ssize(profile.instants) + profile.run.missed;
  const double uncertainty = static_cast<double>(biased + profile.run.missed) /
                             static_cast<double>(std::max<std::int64_t>(due, 1));
  estimator.set_uncertainty(uncertainty);
  return estimator;
}

void ReportLateness(const Profile& profile, const Estimator& estimator, Report& report) {
  report.late = std::ranges::count_if(profile.instants, &InstantRow::IsLate);
  report.uncertain = CountUncertain(profile);
  const auto doubt_of = [&](const GroupReport& group) {
    return group.idle
               ? 0
               : estimator.UncertaintyOf(group.trials) + group.uncertain_samples / group.trials.m;
  };
  // The smaller a share, the narrower its interval; nobody acts on one under 1%.
  const auto matters = [&](const GroupReport& group) {
    const Share smallest = estimator.Binomial(0.01, group.trials.count);
    return doubt_of(group) > std::max(smallest.high - smallest.low, kLeastUncertainty);
  };
  const auto worst = std::ranges::max_element(report.groups, {}, [&](const GroupReport& group) {
    return matters(group) ? doubt_of(group) : 0;
  });
  if (worst == report.groups.end() || !matters(*worst)) return;

  const std::int64_t affected =
      std::ranges::count_if(profile.instants, &InstantRow::uncertain) + report.run.missed;
  std::vector<std::string> causes;
  if (affected > 0) {
    causes.push_back(fmt::format("{} of {} instants were missed, late or in doubt", affected,
                                 report.samples + report.run.missed));
  }
  if (worst->uncertain_samples > 0) {
    causes.push_back(
        fmt::format("in {} of its {} samples, the stack could not be taken at the right moment",
                    worst->uncertain_samples, worst->thread_samples));
  }
  const bool from_lateness = report.late + report.run.missed >= report.uncertain;
  report.warnings.push_back(
      {"late-samples",
       fmt::format(
           "shares of {} may be off by {:.1f} points, which their intervals allow for: {}. {}",
           GroupLabel(*worst), 100 * std::min(doubt_of(*worst), 1.0), fmt::join(causes, ", and "),
           Remedy(report, from_lateness))});
}

}  // namespace stackpoll
