#include "analysis/verdict/verdict.h"

#include "analysis/gpu/gpu_tally.h"
#include "analysis/names/names.h"
#include "analysis/stats/tally.h"
#include "analysis/verdict/lead.h"
#include "analysis/verdict/top_line.h"
#include "base/text.h"
#include "profile/waits.h"
#include "runtimes/cuda.h"

namespace stackpoll {
namespace {

// A GPU that is surely busier than this is the bottleneck, whatever the host does meanwhile.
constexpr double kSaturated = 0.75;
// One that is surely idle for longer is said to starve.
constexpr double kStarving = 0.3;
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
  const Observation& thread = *path.front().thread;
  if (!thread.WaitsFor().empty()) return CauseOfGpuWait(grouped.profile(), thread);
  if (thread.state == state::kCpu && grouped.roles().Of(thread.stack).collects_garbage)
    return kGarbageCause.name;
  const std::string_view wait = grouped.roles().WaitOf(thread);
  if (!wait.empty() && path.size() > 1 && path[1].link.kind != party_kind::kLock)
    return kWorkersCause.name;
  for (const Cause& cause : {kLockCause, kDiskCause, kNetworkCause, kStoppedCause}) {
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
std::string_view WorkOfSaturated(const GroupedProfile& grouped, const GpuReport& gpu) {
  const GpuTally counts = TallyGpu(grouped.profile(), gpu.gpu.id);
  const auto mostly = [&](Tally::Counter counter) {
    return counts.tally.ShareOfInstants(counter, grouped.estimator()).low > 0.5;
  };
  if (mostly(counts.only_communicating)) return kCommunicationCause.name;
  return mostly(counts.only_copies) ? kCopiesCause.name : kGpuCause;
}

// The wait of the rank that waits least is the cost of communicating. What the other ranks wait
// beyond that is lost to imbalance.
std::optional<Imbalance> FindImbalance(const GroupReport& group) {
  constexpr double kWorthSaying = 0.1;
  const auto found_spread = group.state_spreads.find(std::string{state::kMpiWait});
  if (found_spread == group.state_spreads.end()) return std::nullopt;
  const Spread& spread = found_spread->second;
  const Share& mean = std::ranges::find(group.states, state::kMpiWait, &NamedShare::name)->share;
  if (mean.low - spread.lowest.share.high < kWorthSaying) return std::nullopt;
  const auto working = [](const ProcessShare& waiting) {
    const Share& share = waiting.share;
    return ProcessShare{waiting.process,
                        {.fraction = 1 - share.fraction,
                         .low = 1 - share.high,
                         .high = 1 - share.low,
                         .n = share.n}};
  };
  Imbalance found{working(spread.lowest), working(spread.highest)};
  const Share& most = found.busiest.share;
  const Share& least = found.idlest.share;
  found.ratio = {most.fraction / least.fraction, most.low / least.high, most.high / least.low};
  return found;
}

// A busy GPU overrules what the host seems to be doing.
void WeighGpus(const GroupedProfile& grouped, const std::vector<GpuReport>& gpus,
               Verdict& verdict) {
  const bool waits = IsGpuCause(verdict.bound_by);
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    if (gpus[i].busy.low > kSaturated) {
      verdict.saturated_gpu = i;
      verdict.bound_by = WorkOfSaturated(grouped, gpus[i]);
      return;
    }
    // The host may only be filling the time that the GPU needs.
    if (gpus[i].busy.high > kSaturated && !waits) verdict.bound_by.clear();
  }
}

// The largest kernel or copy, with its largest line, or else with the line that launches most of
// it.
void PickTopOperation(const GpuReport& gpu, Verdict& verdict) {
  const KernelReport* kernel = gpu.kernels.empty() ? nullptr : &gpu.kernels.front();
  if (!gpu.copies.empty() &&
      (kernel == nullptr || gpu.copies[0].share.fraction > kernel->total.fraction)) {
    kernel = nullptr;
    verdict.operation = gpu.copies[0];
  } else if (kernel != nullptr) {
    verdict.operation = {kernel->name, kernel->total};
  } else {
    return;
  }
  verdict.top_line = LineShare{{.function = verdict.operation->name}, verdict.operation->share};
  if (kernel == nullptr) return;
  const auto line =
      std::ranges::find_if(kernel->lines, [](auto& one) { return one.place.has_source(); });
  const auto launcher = std::ranges::max_element(kernel->launchers.lines, {},
                                                 [](auto& one) { return one.self.fraction; });
  if (line != kernel->lines.end()) {
    verdict.top_line = LineShare{line->place, line->total};
  } else if (launcher != kernel->launchers.lines.end() &&
             2 * launcher->self.fraction > kernel->total.fraction) {
    verdict.top_line = LineShare{launcher->place, launcher->total};
    verdict.launches_operation = true;
  }
}

// Nothing that the host does can make a job faster than its busiest GPU allows.
void BoundGain(const std::vector<GpuReport>& gpus, Verdict& verdict) {
  for (const GpuReport& gpu : gpus) {
    const Estimate most{1 / gpu.busy.fraction, 1 / gpu.busy.high, 1 / gpu.busy.low};
    if (gpu.busy.fraction == 0 || most.value >= verdict.gain->value) continue;
    verdict.gain = most;
    verdict.gain_meets_gpu = true;
  }
}

void PickTopHostLine(const GroupedProfile& grouped, WaitChains& chains, const Report& report,
                     Verdict& verdict) {
  const GroupReport& group = report.groups[verdict.group];
  const std::optional<Share> spared = FindTopHostLine(grouped, chains, group.id, verdict);
  if (!spared) return;
  const auto line = std::ranges::find(group.lines, verdict.chain[0].place, &LineShare::place);
  if (verdict.chain.size() == 1 && line != group.lines.end())
    verdict.lead = FindLead(grouped, group, static_cast<std::size_t>(line - group.lines.begin()));
  // A wait for the GPU is no rival: what the GPU runs is.
  if (verdict.lead) {
    const LineShare& rival =
        *std::ranges::find(group.lines, verdict.lead->runner_up, &LineShare::place);
    if (!rival.waits_for.empty() && 2 * verdict.gpu_waits.fraction > rival.total.fraction)
      verdict.lead.reset();
  }
  // Without the GPU's timeline, a line's wait for it cannot be told from the line's own work.
  const bool blind = report.gpus.empty() && 2 * verdict.gpu_waits.fraction > spared->fraction;
  const bool guessed =
      std::ranges::any_of(verdict.chain, [](auto& one) { return one.link.guessed; });
  const bool is_wait = IsOneOf(
      verdict.bound_by, std::array{kStoppedCause.name, DescribeState(state::kRunnable).cause.name});
  if (group.threads > 1 || blind || guessed || is_wait || verdict.polled) return;
  verdict.gain = GainWithout(*spared);
  BoundGain(report.gpus, verdict);
}

std::optional<std::size_t> FindBusyGroup(const Report& report, const GroupReport& but) {
  const auto busy = std::ranges::find_if(report.groups, [&](const GroupReport& group) {
    return &group != &but && !group.idle && !group.helper &&
           2 * group.active_instants > report.samples;
  });
  if (busy == report.groups.end()) return std::nullopt;
  return static_cast<std::size_t>(busy - report.groups.begin());
}

// The larger of the top host line and the top kernel, if the group waits for that.
void PickTopLine(const GroupedProfile& grouped, WaitChains& chains, const Report& report,
                 Verdict& verdict) {
  Verdict on_gpu = verdict;
  const auto busiest =
      std::ranges::max_element(report.gpus, {}, [](auto& gpu) { return gpu.busy.fraction; });
  if (busiest != report.gpus.end()) PickTopOperation(*busiest, on_gpu);
  if (!verdict.saturated_gpu) PickTopHostLine(grouped, chains, report, verdict);
  const double on_host = verdict.top_line ? verdict.top_line->total.fraction : 0;
  if (on_gpu.operation &&
      (verdict.saturated_gpu || IsGpuCause(verdict.bound_by) ||
       std::min(on_gpu.operation->share.fraction, verdict.gpu_waits.fraction) > on_host)) {
    verdict = std::move(on_gpu);
    verdict.gain = GainWithout(verdict.top_line->total);
  } else if (busiest != report.gpus.end() && busiest->idle.low > kStarving &&
             busiest->busy.fraction > 0) {
    verdict.starved_gpu = static_cast<std::size_t>(busiest - report.gpus.begin());
  }
}

}  // namespace

Verdict Judge(const GroupedProfile& grouped, WaitChains& chains, Id group, const Report& report) {
  const auto found = std::ranges::find(report.groups, group, &GroupReport::id);
  Verdict verdict{.group = static_cast<std::size_t>(found - report.groups.begin())};
  CountCauses(grouped, chains, group, verdict);
  if (!verdict.causes.empty() && verdict.causes[0].share.low > 0.5) {
    verdict.bound_by = verdict.causes[0].name;
  }
  WeighGpus(grouped, report.gpus, verdict);

  if (IsFiltered(grouped.profile())) {
    // What is left of a line after a filter sets no limit on what removing it gains.
    if (verdict.bound_by.empty()) verdict.causes.clear();
    return verdict;
  }
  verdict.is_fallback =
      verdict.group > 0 && report.groups[0].main && !report.groups[0].idle && !grouped.is_partial();
  if (verdict.bound_by == DescribeState(state::kBlocked).cause.name)
    verdict.polled = FindBusyGroup(report, *found);
  if (!verdict.saturated_gpu) verdict.imbalance = FindImbalance(*found);
  if (verdict.imbalance) verdict.bound_by = "imbalance";
  PickTopLine(grouped, chains, report, verdict);
  return verdict;
}

}  // namespace stackpoll
