#include "analysis/verdict/verdict.h"

#include <cmath>

#include "analysis/names/names.h"
#include "analysis/ranks/stragglers.h"
#include "analysis/stats/tally.h"
#include "analysis/verdict/event_loop.h"
#include "analysis/verdict/findings.h"
#include "analysis/verdict/lead.h"
#include "analysis/verdict/memory_findings.h"
#include "analysis/verdict/stuck.h"
#include "analysis/verdict/top_line.h"
#include "analysis/verdict/top_operation.h"
#include "base/text.h"
#include "profile/waits.h"
#include "runtimes/cuda.h"

namespace stackpoll {
namespace {

// A GPU that is surely busier than this is the bottleneck, whatever the host does meanwhile.
constexpr double kSaturated = 0.75;
// One that is surely idle for longer is said to starve.
constexpr double kStarving = 0.3;
// The counters of an idle GPU read less.
constexpr double kLeastSeenFromOutside = 0.003;
constexpr double kEverything = 0.9;
constexpr double kHeavyOnHost = 0.1;
constexpr std::string_view kGpuCause = DescribeState(state::kGpuWait).cause.name;

std::string_view CauseOfGpuWait(const Profile& profile, const Observation& thread) {
  const auto communicates = [&](Id id) {
    return IsCommunication(profile.operations[Index(id)].name);
  };
  if (std::ranges::all_of(thread.WaitsFor(), communicates)) return kCommunicationCause.name;
  const auto is_copy = [&](Id id) {
    return profile.operations[Index(id)].kind == operation_kind::kCopy;
  };
  return std::ranges::all_of(thread.WaitsFor(), is_copy) ? kCopiesCause.name : kGpuCause;
}

std::string_view CauseOf(const GroupedProfile& grouped, WaitPath path) {
  if (path.size() > 1 && path[1].link.is_inner) return CauseOf(grouped, path.subspan(1));
  if (grouped.roles().WaitOf(*path.back().thread) == wait_kind::kStopped) return kStoppedCause.name;
  const Observation& thread = *path.front().thread;
  if (!thread.WaitsFor().empty()) return CauseOfGpuWait(grouped.profile(), thread);
  // The host's part of a copy, such as moving pageable memory, leaves the GPU and its bus idle.
  if (thread.card == Observation::Card::kIdle && grouped.roles().Of(thread.stack).in_cuda_copy)
    return kCopiesCause.name;
  if (thread.state == state::kCpu && grouped.roles().Of(thread.stack).collects_garbage)
    return kGarbageCause.name;
  const std::string_view wait = grouped.roles().WaitOf(thread);
  if (!wait.empty() && grouped.roles().Of(thread.stack).in_collective) return kCollectiveCause.name;
  if (IsAsleep(thread.state) && path.size() > 1 && path[1].link.kind != party_kind::kLock)
    return kWorkersCause.name;
  for (const Cause& cause : {kLockCause, kDiskCause, kNetworkCause}) {
    if (wait == cause.name) return cause.name;
  }
  return DescribeState(thread.state).cause.name;
}

bool IsGpuCause(std::string_view cause) {
  return cause == kGpuCause || cause == kCopiesCause.name || cause == kCommunicationCause.name;
}

void CountCauses(const GroupedProfile& grouped, WaitChains& chains, Id group, Verdict& verdict) {
  Tally tally;
  Counters<std::string_view> causes;
  const Tally::Counter gpu_waits = tally.NewCounter();
  bool from_stacks = false;
  chains.TallyGroup(group, tally, [&](WaitPath path, double weight) {
    const std::string_view cause = CauseOf(grouped, path);
    if (!cause.empty()) tally.Add(causes.Of(cause, tally), weight);
    if (IsGpuCause(cause)) tally.Add(gpu_waits, weight);
    from_stacks |= cause != DescribeState(path.front().thread->state).cause.name;
  });
  const auto share = [&](Tally::Counter counter) {
    return from_stacks ? tally.ShareOf(counter, grouped.estimator())
                       : tally.ShareOfState(counter, grouped.estimator());
  };
  for (const auto& [cause, counter] : causes)
    verdict.causes.push_back({std::string{cause}, share(counter)});
  SortByShare(verdict.causes, &NamedShare::share);
  verdict.gpu_waits = share(gpu_waits);
}

// "gpu", unless copies or communication alone are shown to fill most of a saturated GPU's time.
std::string_view WorkOfSaturated(const GpuReport& gpu) {
  if (gpu.only_communicating.low > 0.5) return kCommunicationCause.name;
  return gpu.only_copies.low > 0.5 ? kCopiesCause.name : kGpuCause;
}

// The line by which the stragglers differ most, if it is a line that they differ by.
void PointAtExcess(const GroupReport& group, Verdict& verdict) {
  const std::vector<RankExcess>& excesses = verdict.imbalance->excesses;
  if (excesses.empty()) return;
  const bool garbage = excesses[0].manner == kGarbageCause.name;
  const auto line = std::ranges::find_if(group.lines, [&](const LineShare& one) {
    return garbage ? one.place.function == kGarbageCollection : one.place == excesses[0].place;
  });
  if (line == group.lines.end()) return;
  verdict.top_line = *line;
  verdict.chain = {{group.id, line->place, line->total}};
}

std::size_t BusiestGpu(const std::vector<GpuReport>& gpus) {
  // Of two that are about as busy, a traced one has more to tell.
  const auto busiest = std::ranges::max_element(
      gpus, {}, [](auto& gpu) { return gpu.busy.low + (gpu.is_traced() ? 0.1 : 0); });
  return static_cast<std::size_t>(busiest - gpus.begin());
}

// From outside, the launch of a kernel counts as the GPU's work too, and takes it up to 4 µs.
double UntracedLaunchesPerS(const GpuReport& gpu) {
  double per_second = 0;
  for (const auto& [line, rate] : gpu.launches_per_s) per_second += rate;
  return gpu.is_traced() ? 0 : per_second;
}

bool IsBusyWithLaunches(const GpuReport& gpu) {
  return gpu.busy.fraction + gpu.unknown.fraction < 10e-6 * UntracedLaunchesPerS(gpu);
}

// The part of the busy time that no faster host would spare the GPU.
Share SureWorkOf(const GpuReport& gpu) {
  const double launching = 4e-6 * UntracedLaunchesPerS(gpu);
  Share work = gpu.busy;
  for (double* part : {&work.fraction, &work.low, &work.high})
    *part = std::max(*part - launching, 0.0);
  return work;
}

bool Starves(const GpuReport& gpu) { return gpu.idle.low > kStarving; }

// A busy GPU overrules what the host seems to be doing.
void WeighGpus(const std::vector<GpuReport>& gpus, Verdict& verdict) {
  const bool waits = IsGpuCause(verdict.bound_by);
  for (const GpuReport& gpu : gpus) {
    if (!waits && IsBusyWithLaunches(gpu)) continue;
    if ((waits ? gpu.busy : SureWorkOf(gpu)).low > kSaturated) {
      verdict.saturated_gpu = BusiestGpu(gpus);
      verdict.bound_by = WorkOfSaturated(gpus[*verdict.saturated_gpu]);
      return;
    }
    // The host may only be filling the time that the GPU needs.
    if (gpu.busy.high > kSaturated && !waits && verdict.bound_by != kStoppedCause.name)
      verdict.bound_by.clear();
  }
}

// Nothing that the host does can make a job faster than its busiest GPU allows.
void BoundGain(const Estimate& gain, const std::vector<GpuReport>& gpus, Verdict& verdict) {
  verdict.gain = gain;
  verdict.gain_meets_gpu = false;
  for (const GpuReport& gpu : gpus) {
    if (IsBusyWithLaunches(gpu) && verdict.Found(finding::kTinyKernels) != nullptr) continue;
    const Share work = SureWorkOf(gpu);
    const Estimate most{1 / work.fraction, 1 / work.high, 1 / work.low};
    if (work.fraction == 0 || most.value >= verdict.gain->value) continue;
    verdict.gain = most;
    verdict.gain_meets_gpu = true;
  }
}

void PickTopHostLine(const GroupedProfile& grouped, WaitChains& chains, const Report& report,
                     Verdict& verdict) {
  const GroupReport& group = report.groups[verdict.group];
  // What starves a GPU is not among the waits during which it works.
  const bool starves = !IsGpuCause(verdict.bound_by) && std::ranges::any_of(report.gpus, Starves);
  const std::optional<Share> spared = FindTopHostLine(grouped, chains, group.id, starves, verdict);
  if (!spared) return;
  const auto line = std::ranges::find(group.lines, verdict.chain[0].place, &LineShare::place);
  if (verdict.chain.size() == 1 && line != group.lines.end())
    verdict.lead = FindLead(grouped, group, static_cast<std::size_t>(line - group.lines.begin()));
  // A wait for the GPU is no rival: what the GPU runs is.
  if (verdict.lead) {
    const LineShare& rival =
        *std::ranges::find(group.lines, verdict.lead->runner_up, &LineShare::place);
    if ((starves || !rival.waits_for.empty()) &&
        2 * verdict.gpu_waits.fraction > rival.total.fraction)
      verdict.lead.reset();
  }
  // Without the GPU's timeline, a line's wait for it cannot be told from the line's own work.
  const bool blind = !starves && std::ranges::none_of(report.gpus, &GpuReport::is_traced) &&
                     2 * verdict.gpu_waits.fraction > spared->fraction;
  const bool guessed =
      std::ranges::any_of(verdict.chain, [](auto& one) { return one.link.guessed; });
  const bool is_wait = IsOneOf(
      verdict.bound_by, std::array{kStoppedCause.name, DescribeState(state::kRunnable).cause.name});
  const bool holder_unknown = verdict.bound_by == kLockCause.name && verdict.chain.size() == 1;
  if (group.threads > 1 || holder_unknown || blind || guessed || is_wait || verdict.polled) return;
  BoundGain(GainWithout(*spared), report.gpus, verdict);
  // Nobody can do without the call of everything.
  const bool is_everything =
      verdict.inside && verdict.chain.size() == 1 && spared->fraction >= kEverything;
  if (is_everything && report.gpus.empty()) verdict.gain.reset();
}

std::optional<std::size_t> FindBusyGroup(const Report& report, const GroupReport& but) {
  const auto busy = std::ranges::find_if(report.groups, [&](const GroupReport& group) {
    return &group != &but && !group.idle && !group.helper &&
           2 * group.active_instants > report.host_samples;
  });
  if (busy == report.groups.end()) return std::nullopt;
  return static_cast<std::size_t>(busy - report.groups.begin());
}

// Where launches set the pace, a call of everything gives way to the line of a library's model
// below it. How the library then launches is not the user's to change.
void GoIntoModel(Verdict& verdict) {
  if (!verdict.inside) return;
  verdict.caller.reset();
  if (!verdict.inside->place.file.ends_with(".py")) return verdict.inside.reset();
  if (verdict.top_line->total.fraction < kEverything || verdict.chain.size() > 1) return;
  verdict.caller = verdict.top_line->place;
  verdict.in_library = true;
  verdict.top_line = std::exchange(verdict.inside, std::nullopt);
  verdict.chain[0].place = verdict.top_line->place;
  verdict.chain[0].share = verdict.top_line->total;
  verdict.lead.reset();
}

// For a group that has a host line at the top. A GPU that is starved by a line in the model, or by
// the cost of launching, is to be fed in its own way.
void WeighHostFaults(const GroupedProfile& grouped, const Report& report, const GpuReport& gpu,
                     Verdict& verdict) {
  constexpr double kMainSync = 0.15;
  const GroupReport& group = report.groups[verdict.group];
  const std::optional<Finding> sync = FindHiddenSync(grouped, group, gpu);
  if (sync) verdict.findings.push_back(*sync);
  if (sync && sync->share.low > kMainSync && verdict.chain.size() < 2) {
    // No graph can be made while it is there.
    if (verdict.starved_gpu) verdict.bound_by.clear();
    verdict.top_line = LineShare{sync->place, sync->share};
    verdict.chain = {{group.id, sync->place, sync->share}};
    verdict.inside.reset();
    verdict.caller.reset();
    verdict.lead.reset();
    // Without it the host and the GPU overlap again, which can gain more than its own time.
    if (verdict.gain) BoundGain({HUGE_VAL, HUGE_VAL, HUGE_VAL}, report.gpus, verdict);
    return;
  }
  if (!verdict.starved_gpu && !IsBusyWithLaunches(gpu)) return;
  const std::optional<Finding> tiny = FindTinyKernels(grouped, group, gpu);
  if (!tiny) return;
  verdict.findings.push_back(*tiny);
  verdict.bound_by = DescribeState(state::kCudaApi).cause.name;
  verdict.layer_kinds = DivideByLayerKind(group.torch);
  if (verdict.gain) BoundGain(GainWithout(tiny->share), report.gpus, verdict);
  GoIntoModel(verdict);
}

// With no kernel to name, the line that waits for them says most.
void PickWaitingLine(const GroupedProfile& grouped, WaitChains& chains, const Report& report,
                     Verdict& verdict) {
  const auto calls = std::ranges::find(verdict.causes, DescribeState(state::kCudaApi).cause.name,
                                       &NamedShare::name);
  if (verdict.gpu_waits.fraction + (calls != verdict.causes.end() ? calls->share.fraction : 0) <=
      0.5)
    return;
  PickTopHostLine(grouped, chains, report, verdict);
  verdict.gain.reset();
}

// The larger of the top host line and the top kernel, if the group waits for that.
void PickTopLine(const GroupedProfile& grouped, WaitChains& chains, const Report& report,
                 Verdict& verdict) {
  Verdict on_gpu = verdict;
  if (!verdict.saturated_gpu) PickTopHostLine(grouped, chains, report, verdict);
  if (report.gpus.empty()) {
    const std::optional<NamedShare> layer = FindHeavyLayer(report.groups[verdict.group].torch);
    if (layer && layer->share.low > kHeavyOnHost) verdict.heavy_layer = layer;
    return;
  }
  const GpuReport& gpu = report.gpus[BusiestGpu(report.gpus)];
  const GroupReport& group = report.groups[verdict.group];
  std::vector<Finding> faults = FindGpuFaults(gpu);
  if (const std::optional<Finding> found = FindAllocation(grouped, group)) faults.push_back(*found);
  if (verdict.saturated_gpu && !gpu.is_traced()) {
    verdict.findings = std::move(faults);
    return PickWaitingLine(grouped, chains, report, verdict);
  }
  const bool is_removable = PickTopOperation(grouped, gpu, on_gpu);
  const double on_host = verdict.top_line ? verdict.top_line->total.fraction : 0;
  const bool starves = Starves(gpu);
  const bool is_larger =
      on_gpu.operation && (is_removable || !starves) &&
      std::min(on_gpu.operation->share.fraction, verdict.gpu_waits.fraction) > on_host;
  if (on_gpu.operation && (verdict.saturated_gpu || IsGpuCause(verdict.bound_by) || is_larger)) {
    verdict = std::move(on_gpu);
    verdict.heavy_layer = FindHeavyLayer(gpu.launchers.torch);
    if (is_removable) verdict.gain = GainWithout(verdict.top_line->total);
    const std::optional<Finding> sync =
        verdict.saturated_gpu ? std::nullopt : FindHiddenSync(grouped, group, gpu);
    if (sync) verdict.findings.push_back(*sync);
  } else if (gpu.busy.fraction > (gpu.is_traced() ? 0 : kLeastSeenFromOutside) ||
             IsBusyWithLaunches(gpu)) {
    if (starves && !IsGpuCause(verdict.bound_by)) verdict.starved_gpu = BusiestGpu(report.gpus);
    WeighHostFaults(grouped, report, gpu, verdict);
  }
  verdict.findings.insert(verdict.findings.end(), faults.begin(), faults.end());
}

}  // namespace

Verdict Judge(const GroupedProfile& grouped, WaitChains& chains, Id group, const Report& report) {
  std::vector<RankStage> stages = RankStagesOf(grouped, group);
  if (!stages.empty()) group = stages[0].group;
  const auto found = std::ranges::find(report.groups, group, &GroupReport::id);
  Verdict verdict{.group = static_cast<std::size_t>(found - report.groups.begin()),
                  .stages = std::move(stages)};
  CountCauses(grouped, chains, group, verdict);
  if (JudgeStuck(grouped, report, verdict)) return verdict;
  if (!verdict.causes.empty() && verdict.causes[0].share.low > 0.5) {
    verdict.bound_by = verdict.causes[0].name;
  }
  // What an idle loop waits for is outside the profile.
  verdict.loop_is_idle = !verdict.causes.empty() && verdict.causes[0].name == state::kLoopIdle &&
                         verdict.causes[0].share.fraction > 0.5;
  if (verdict.loop_is_idle) verdict.bound_by.clear();
  WeighGpus(report.gpus, verdict);

  if (IsFiltered(grouped.profile())) {
    // What is left of a line after a filter sets no limit on what removing it gains.
    if (verdict.bound_by.empty()) verdict.causes.clear();
    return verdict;
  }
  verdict.is_fallback = verdict.stages.empty() && verdict.group > 0 && report.groups[0].main &&
                        !report.groups[0].idle && !grouped.is_partial();
  if (verdict.bound_by == DescribeState(state::kBlocked).cause.name)
    verdict.polled = FindBusyGroup(report, *found);
  // NCCL keeps a GPU busy while it waits.
  if (!verdict.saturated_gpu || verdict.bound_by == kCommunicationCause.name)
    verdict.imbalance = FindImbalance(grouped, group);
  if (verdict.imbalance) {
    verdict.bound_by = "imbalance";
    PointAtExcess(*found, verdict);
  } else {
    PickTopLine(grouped, chains, report, verdict);
    WeighEventLoops(grouped, report, verdict);
    WeighMemory(report, verdict);
  }
  // Another stage may set the pace as soon as this one is a little faster.
  if (!verdict.stages.empty()) verdict.gain.reset();
  return verdict;
}

}  // namespace stackpoll
