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

// The smaller a share, the narrower its interval; nobody acts on one under 1%.
double LeastThatMatters(const Estimator& estimator, double instants) {
  const Share smallest = estimator.Binomial(0.01, instants);
  return std::max(smallest.high - smallest.low, kLeastUncertainty);
}

std::string_view Remedy(const Report& report, bool for_lateness, bool in_python = false) {
  if (for_lateness) return "Leave stackpoll a free core, or lower --rate";
  if (in_python) {
    return "In Python, that happens to brief calls where a stop cannot be used, and to "
           "threads that switch all the time and lack a core";
  }
  if (std::ranges::count(report.processes, "perf", &ProcessRow::engine) > 0) {
    return "That happens to threads that live for only milliseconds, or that switch all the time";
  }
  return "The perf engine is free of most of that; `stackpoll doctor` says how to get it";
}

// Of the doubt that is about whole instants. Empty if it is too little to matter.
std::string DescribeInstants(const Profile& profile, const Estimator& estimator,
                             const Report& report) {
  const auto uncertainty_of = [&](const GroupReport& group) {
    return group.idle ? 0 : estimator.UncertaintyOf(group.trials);
  };
  const auto worst = std::ranges::max_element(report.groups, {}, uncertainty_of);
  const double most = worst == report.groups.end() ? 0 : uncertainty_of(*worst);
  if (std::max(estimator.UncertaintyOf({}), most) <=
      LeastThatMatters(estimator, static_cast<double>(report.samples))) {
    return "";
  }

  const std::int64_t marked = std::ranges::count_if(profile.instants, &InstantRow::uncertain);
  const std::int64_t late = std::min(report.late, marked);
  std::string counts =
      marked > 0 ? fmt::format("{} were served late and {} missed", late, report.run.missed)
                 : fmt::format("{} were missed", report.run.missed);
  if (marked > late)
    counts += fmt::format(", and at {} a thread's place is in doubt", marked - late);
  std::string points = fmt::format("{:.1f} points", 100 * estimator.uncertainty());
  if (most >= estimator.uncertainty() + 0.001) {
    points += fmt::format(", or by {:.1f} in {}, whose number of threads varies", 100 * most,
                          GroupLabel(*worst));
  }
  return fmt::format(
      "of {} instants, {}, which could move any share by {}; narrower intervals are widened by "
      "that. {}",
      report.samples + report.run.missed, counts, points,
      Remedy(report, marked - late <= late + report.run.missed));
}

// The group with the largest share of such samples, or null if they are too few to matter.
const GroupReport* MostInDoubt(const Estimator& estimator, const Report& report,
                               double GroupReport::*samples) {
  const auto doubt_of = [&](const GroupReport& group) {
    const double doubt = group.idle ? 0 : group.*samples / group.trials.m;
    return doubt > LeastThatMatters(estimator, group.trials.count) ? doubt : 0;
  };
  const auto worst = std::ranges::max_element(report.groups, {}, doubt_of);
  return worst == report.groups.end() || doubt_of(*worst) == 0 ? nullptr : &*worst;
}

std::string DescribeSamples(const Estimator& estimator, const Report& report) {
  const GroupReport* worst = MostInDoubt(estimator, report, &GroupReport::uncertain_samples);
  if (worst == nullptr) return "";
  return fmt::format(
      "{} of the {} samples of {} may have the wrong stack, which could move its lines by {:.1f} "
      "points; their intervals allow for that. {}",
      worst->uncertain_samples, worst->thread_samples, GroupLabel(*worst),
      100 * worst->uncertain_samples / worst->trials.m,
      Remedy(report, report.late > report.uncertain, worst->runs_python));
}

std::string DescribeSleeps(const Estimator& estimator, const Report& report) {
  const GroupReport* worst = MostInDoubt(estimator, report, &GroupReport::blurred_samples);
  if (worst == nullptr) return "";
  return fmt::format(
      "{} sleeps so often that the microseconds around its sleeps, which cannot be placed, come "
      "to {:.1f} points; the intervals of its lines allow for that, however many samples you take",
      GroupLabel(*worst), 100 * worst->blurred_samples / worst->trials.m);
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
  // Files before format 5 mark every late instant, whether or not that changed a sample.
  const double least = LeastThatMatters(estimator, static_cast<double>(profile.instants.size()));
  estimator.set_uncertainty(
      uncertainty, biased > 0 || !profile.marks_samples ? std::optional{least} : std::nullopt);
  return estimator;
}

void ReportLateness(const Profile& profile, const Estimator& estimator, Report& report) {
  report.late = std::ranges::count_if(profile.instants, &InstantRow::IsLate);
  report.uncertain = CountUncertain(profile);
  std::string message = DescribeInstants(profile, estimator, report);
  for (const std::string& more :
       {DescribeSamples(estimator, report), DescribeSleeps(estimator, report)})
    message += (message.empty() || more.empty() ? "" : ". Also, ") + more;
  if (!message.empty()) report.warnings.push_back({"late-samples", std::move(message)});
}

}  // namespace stackpoll
