#include "analysis/analysis.h"

#include <fmt/format.h>

#include <deque>

#include "analysis/caveats.h"
#include "analysis/gpu/gpu_shares.h"
#include "analysis/gpu/starvation.h"
#include "analysis/host/group_shares.h"
#include "analysis/host/whole_run.h"
#include "analysis/stats/lateness.h"
#include "analysis/verdict/verdict.h"

namespace stackpoll {
namespace {

// A group that does anything but block at less than this share of the instants is idle.
constexpr double kIdleShare = 0.01;
// A library's helper threads, such as the CUDA driver's, and a script's tools are allowed more.
constexpr double kIdleHelperShare = 0.10;

std::deque<GroupShares> CountGroups(const Dataset& profile, const OwnCode& own_code,
                                    const std::vector<ThreadGroup>& groups) {
  std::deque<GroupShares> shares;
  std::vector<GroupShares*> by_thread(profile.threads.size());
  for (const ThreadGroup& group : groups) {
    GroupShares& added = shares.emplace_back(profile, own_code, group);
    added.CompareProcesses();
    for (const Id thread : group.threads) by_thread[Index(thread)] = &added;
  }
  std::vector<GroupShares*> present;
  ForEachInstant(profile, [&](const Instant& instant) {
    for (const Observation& thread : instant.threads) {
      present.emplace_back(by_thread[Index(thread.thread)])->Add(thread);
    }
    for (GroupShares* group : present) group->EndInstant();
    present.clear();
    if (instant.ends != nullptr) {
      for (GroupShares& group : shares) group.EndPart(instant.ends);
    }
    if (instant.id != std::ssize(profile.instants) / 2 || !profile.parts.empty()) return;
    for (GroupShares& group : shares) group.MarkHalfway();
  });
  return shares;
}

std::int64_t LongestPart(const Dataset& profile) {
  if (profile.parts.empty()) return profile.run.duration_ns;
  return std::ranges::max(profile.parts, {}, &Part::duration_ns).duration_ns;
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
    roles[i].idle =
        static_cast<double>(shares[i].active_instants()) <
        (foreign ? kIdleHelperShare : kIdleShare) * static_cast<double>(shares[i].chances());
    if (!roles[i].idle) active_kinds.insert(groups[i].kind);
  }
  for (std::size_t i = 0; i < groups.size(); ++i) {
    // A main thread goes only with its whole process, as that of a wrapper script does.
    const bool stays =
        active_kinds.contains(groups[i].kind) || (groups[i].kind == 0 && shares[i].has_own_code());
    roles[i].idle &= !active_kinds.empty() && !(groups[i].main && stays);
  }
  return roles;
}

}  // namespace

Analysis::Analysis(Dataset profile, const AnalysisOptions& options, const Selection& selection)
    : profile_(Select(std::move(profile), selection)),
      begin_ns_(profile_.parts.empty() ? selection.from.value_or(Duration::zero()).count() : 0),
      own_code_(profile_, options),
      groups_(GroupThreads(profile_, own_code_, options.split_threads)),
      estimator_(options.confidence, options.method),
      group_of_thread_(profile_.threads.size(), kNoId),
      report_{.run = profile_.run,
              .files = std::ssize(profile_.parts),
              .longest_ns = LongestPart(profile_),
              .samples = std::ssize(profile_.instants),
              .confidence = options.confidence,
              .warnings = profile_.warnings,
              .processes = profile_.processes,
              .selection = Describe(selection)} {
  for (const SourceRow& row : profile_.sources) report_.sources[{row.file, row.line}] = row.text;
  AllowForLateness(profile_, estimator_, report_);
  ReportGroups();
  WarnOfLateness(estimator_, report_);
  for (const GpuRow& gpu : profile_.gpus) {
    GpuReport& added = report_.gpus.emplace_back(AnalyzeGpu(profile_, own_code_, estimator_, gpu));
    added.starved_by = FindStarvation(*this, added);
  }
  report_.whole_run = WholeRunShares(*this);
  report_.verdict = Judge(*this);
  AddCaveats(report_, options.grain);
}

void Analysis::ReportGroups() {
  const std::deque<GroupShares> shares = CountGroups(profile_, own_code_, groups_);
  const std::vector<GroupRole> roles = RolesOf(groups_, shares);
  const std::vector<double> doubts = DoubtByProcess(profile_);
  std::optional<std::string> drift;
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    GroupReport& group = report_.groups.emplace_back(shares[i].Finish(estimator_, doubts));
    group.id = static_cast<Id>(i);
    group.idle = roles[i].idle;
    group.helper = roles[i].helper;
    shows_all_.push_back(shares[i].shows_all());
    for (const Id thread : groups_[i].threads) group_of_thread_[Index(thread)] = group.id;
    if (!group.idle && !drift && profile_.parts.empty()) drift = shares[i].FindDrift();
  }
  if (drift) {
    report_.warnings.push_back(
        {"drift", fmt::format("the program changed while it was sampled: {}. Shares are averages "
                              "over this window, and say little about others",
                              *drift)});
  }
  std::ranges::stable_sort(report_.groups, {}, &GroupReport::idle);
}

std::vector<const GroupReport*> Analysis::GroupsInView(bool with_idle) const {
  std::vector<const GroupReport*> groups(groups_.size());
  for (const GroupReport& group : report_.groups) {
    if (with_idle || !group.idle) groups[Index(group.id)] = &group;
  }
  return groups;
}

void Analysis::TallyGroup(Id group, Tally& tally,
                          const std::function<void(const Observation&)>& add) const {
  ForEachInstant(profile_, [&](const Instant& instant) {
    double threads = 0;
    for (const Observation& thread : instant.threads) {
      if (GroupOf(thread) != group) continue;
      ++threads;
      add(thread);
    }
    tally.EndTrial(threads);
    tally.EndPart(instant.ends);
  });
}

const KernelReport* Analysis::KernelOf(Id operation) const {
  for (const GpuReport& gpu : report_.gpus) {
    const auto kernel = std::ranges::find(gpu.kernels, operation, &KernelReport::operation);
    if (kernel != gpu.kernels.end()) return &*kernel;
  }
  return nullptr;
}

Report Analyze(Dataset profile, const AnalysisOptions& options) {
  return Analysis(std::move(profile), options).report();
}

}  // namespace stackpoll
