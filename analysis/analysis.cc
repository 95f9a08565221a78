#include "analysis/analysis.h"

#include <fmt/format.h>

#include <deque>

#include "analysis/caveats.h"
#include "analysis/gpu/gpu_shares.h"
#include "analysis/gpu/kernel_labels.h"
#include "analysis/gpu/starvation.h"
#include "analysis/host/group_shares.h"
#include "analysis/host/tasks.h"
#include "analysis/host/usage.h"
#include "analysis/host/whole_run.h"
#include "analysis/stats/lateness.h"
#include "analysis/verdict/verdict.h"
#include "analysis/waits/pace.h"

namespace stackpoll {
namespace {

// A group that does anything but block at less than this share of the instants is idle.
constexpr double kIdleShare = 0.01;
// A library's helper threads, such as the CUDA driver's, and a script's tools are allowed more.
constexpr double kIdleHelperShare = 0.10;

std::deque<GroupShares> CountGroups(const GroupedProfile& grouped) {
  const Dataset& profile = grouped.profile();
  std::deque<GroupShares> shares;
  std::vector<GroupShares*> by_thread(profile.threads.size());
  for (const ThreadGroup& group : grouped.groups()) {
    GroupShares& added = shares.emplace_back(grouped, group);
    added.CompareProcesses();
    for (const Id thread : group.threads) by_thread[Index(thread)] = &added;
  }
  std::vector<GroupShares*> present;
  Id until_halfway = profile.HostInstants() / 2;
  ForEachInstant(profile, [&](const Instant& instant) {
    for (const Observation& thread : instant.threads) {
      present.emplace_back(by_thread[Index(thread.thread)])->Add(thread);
    }
    for (GroupShares* group : present) group->EndInstant();
    present.clear();
    if (instant.ends != nullptr) {
      for (GroupShares& group : shares) group.EndPart(instant.ends);
    }
    if (profile.instants[Index(instant.id)].disturbed || until_halfway-- != 0 ||
        !profile.parts.empty())
      return;
    for (GroupShares& group : shares) group.MarkHalfway();
  });
  for (const SampleRow& run : profile.samples) {
    if (GroupShares* group = by_thread[Index(run.thread)]) group->AddRun(run);
  }
  for (const ThreadTimeRow& row : profile.thread_times) {
    if (GroupShares* group = by_thread[Index(row.thread)]) group->AddTimes(row);
  }
  return shares;
}

struct GroupRole {
  bool idle = false;
  bool helper = false;
};

std::vector<GroupRole> RolesOf(const std::vector<ThreadGroup>& groups,
                               const std::deque<GroupShares>& shares) {
  std::set<Id> kinds_with_own_code;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (shares[i].has_own_code()) kinds_with_own_code.insert(groups[i].kind);
  }
  std::vector<GroupRole> roles(groups.size());
  std::set<Id> active_kinds;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    roles[i].helper = !shares[i].has_own_code() && kinds_with_own_code.contains(groups[i].kind);
    const bool foreign = !shares[i].has_own_code() && !kinds_with_own_code.empty();
    roles[i].idle = static_cast<double>(shares[i].active_instants()) <
                    (foreign ? kIdleHelperShare : kIdleShare) *
                        static_cast<double>(shares[i].possible_instants());
    if (!roles[i].idle) active_kinds.insert(groups[i].kind);
  }
  for (std::size_t i = 0; i < groups.size(); ++i) {
    // A main thread goes only with its whole process, as that of a wrapper script does.
    const bool stays =
        active_kinds.contains(groups[i].kind) || (groups[i].kind == 0 && shares[i].has_own_code());
    roles[i].idle &= (!active_kinds.empty() || (roles[i].helper && !groups[i].main)) &&
                     !(groups[i].main && stays);
  }
  return roles;
}

void ReportGroups(const GroupedProfile& grouped, Report& report) {
  const Dataset& profile = grouped.profile();
  const std::deque<GroupShares> shares = CountGroups(grouped);
  const std::vector<GroupRole> roles = RolesOf(grouped.groups(), shares);
  const std::vector<double> uncertainties = UncertaintyByProcess(profile);
  std::optional<std::string> drift;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    GroupReport& group =
        report.groups.emplace_back(shares[i].Finish(grouped.estimator(), uncertainties));
    group.id = static_cast<Id>(i);
    group.idle = roles[i].idle;
    group.helper = roles[i].helper;
    // The phases of a whole run are all there, so its averages are the answer.
    if (!group.idle && !drift && profile.parts.empty() && !profile.run.whole)
      drift = shares[i].FindDrift();
  }
  if (drift) {
    report.warnings.push_back(
        {"drift", fmt::format("the program changed while it was sampled: {}. Shares are averages "
                              "over this window, and say little about others",
                              *drift)});
  }
}

Report MakeReport(const GroupedProfile& grouped, Grain grain, const Selection& selection) {
  const Dataset& profile = grouped.profile();
  const Estimator& estimator = grouped.estimator();
  Report report{.run = profile.run,
                .files = std::ssize(profile.parts),
                .longest_ns = std::ranges::max(profile.Files(), {}, &Part::duration_ns).duration_ns,
                .samples = std::ssize(profile.instants),
                .host_samples = profile.HostInstants(),
                .confidence = estimator.confidence(),
                .warnings = profile.warnings,
                .processes = profile.processes,
                .selection = Describe(selection)};
  for (const SourceRow& row : profile.sources) report.sources[{row.file, row.line}] = row.text;
  ReportGroups(grouped, report);
  report.usage = MeasureUsage(grouped);
  report.tasks = ReportTasks(grouped);
  WaitChains chains(grouped);
  const Id pace = report.groups.empty() ? kNoId : FindPaceSetter(grouped, chains, report.groups);
  AddParties(grouped, chains, report.groups);
  std::ranges::stable_sort(report.groups, {}, &GroupReport::idle);
  ReportLateness(profile, estimator, report);
  for (const GpuRow& gpu : profile.gpus) {
    GpuReport& added = report.gpus.emplace_back(AnalyzeGpu(grouped, gpu));
    added.starved_by = FindStarvation(grouped, report.groups, added);
  }
  LabelKernels(report.gpus);
  report.whole_run = WholeRunShares(grouped, report);
  if (pace != kNoId && !HasWarning(profile.warnings, "stopped-by-looking"))
    report.verdict = Judge(grouped, chains, pace, report);
  AddCaveats(report, grain);
  return report;
}

}  // namespace

Analysis::Analysis(Dataset profile, const AnalysisOptions& options, const Selection& selection)
    : GroupedProfile(std::move(profile), options, selection),
      report_(MakeReport(*this, options.grain, selection)) {}

Report Analyze(Dataset profile, const AnalysisOptions& options) {
  return Analysis(std::move(profile), options).report();
}

}  // namespace stackpoll
