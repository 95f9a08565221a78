#include "report/report.h"

#include <fmt/format.h>

#include <deque>

#include "report/caveats.h"
#include "report/gpu_shares.h"
#include "report/group_shares.h"
#include "report/lateness.h"
#include "report/whole_run.h"

namespace stackpoll {
namespace {

// A group that does anything but block at less than this share of the instants is idle.
constexpr double kIdleShare = 0.01;
// A library's helper threads, such as the CUDA driver's, are allowed more.
constexpr double kIdleHelperShare = 0.10;

std::deque<GroupShares> CountGroups(const Profile& profile, const OwnCode& own_code,
                                    const std::vector<ThreadGroup>& groups) {
  std::deque<GroupShares> shares;
  std::vector<GroupShares*> by_thread(profile.threads.size());
  for (const ThreadGroup& group : groups) {
    GroupShares& added = shares.emplace_back(profile, own_code, group);
    for (const Id thread : group.threads) by_thread[Index(thread)] = &added;
  }
  ForEachInstant(profile, [&](const Instant& instant) {
    for (const Observation& thread : instant.threads) {
      by_thread[Index(thread.thread)]->Add(thread);
    }
    for (GroupShares& group : shares) {
      group.EndInstant();
      if (instant.id == std::ssize(profile.instants) / 2) group.MarkHalfway();
    }
  });
  return shares;
}

ThreadSelection ReportGroups(const Profile& profile, const OwnCode& own_code,
                             const Estimator& estimator, Report& report) {
  const std::vector<ThreadGroup> groups = GroupThreads(profile, own_code);
  const std::deque<GroupShares> shares = CountGroups(profile, own_code, groups);
  const bool any_own_code = std::ranges::any_of(shares, &GroupShares::has_own_code);
  const auto is_helper = [&](const GroupShares& group) {
    return any_own_code && !group.has_own_code();
  };
  const auto is_active = [&](const GroupShares& group) {
    return static_cast<double>(group.active_instants()) >=
           (is_helper(group) ? kIdleHelperShare : kIdleShare) * static_cast<double>(report.samples);
  };
  const bool anything_ran = std::ranges::any_of(shares, is_active);

  ThreadSelection selection(profile.threads.size());
  std::optional<std::string> drift;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    GroupReport& group = report.groups.emplace_back(shares[i].Finish(estimator));
    group.idle = !group.main && anything_ran && !is_active(shares[i]);
    group.helper = is_helper(shares[i]);
    if (group.idle) continue;
    for (const Id thread : groups[i].threads) selection[Index(thread)] = shares[i].shows_all();
    if (!drift) drift = shares[i].FindDrift();
  }
  if (drift) {
    report.warnings.push_back(
        {"drift", fmt::format("the program changed while it was sampled: {}. Shares are averages "
                              "over this window, and say little about others",
                              *drift)});
  }
  std::ranges::stable_sort(report.groups, {}, &GroupReport::idle);
  return selection;
}

}  // namespace

Report Analyze(const Profile& profile, const AnalysisOptions& options) {
  Report report{.run = profile.run,
                .samples = std::ssize(profile.instants),
                .confidence = options.confidence,
                .warnings = profile.warnings,
                .processes = profile.processes};
  for (const SourceRow& row : profile.sources) report.sources[{row.file, row.line}] = row.text;
  Estimator estimator(options.confidence, options.method);
  AllowForLateness(profile, estimator, report);

  const OwnCode own_code(profile, options);
  const ThreadSelection selection = ReportGroups(profile, own_code, estimator, report);
  for (const GpuRow& gpu : profile.gpus) {
    report.gpus.push_back(AnalyzeGpu(profile, own_code, estimator, gpu));
  }
  report.whole_run = WholeRunShares(profile, own_code, estimator, selection, report.gpus);
  AddCaveats(report);
  return report;
}

}  // namespace stackpoll
