#include "analysis/verdict/verdict.h"

#include "analysis/gpu/gpu_tally.h"
#include "analysis/names/names.h"
#include "analysis/stats/tally.h"
#include "analysis/verdict/lead.h"
#include "runtimes/cuda.h"

namespace stackpoll {
namespace {

// A GPU that is surely busier than this is the bottleneck, whatever the host does meanwhile.
constexpr double kSaturated = 0.9;
constexpr std::string_view kGpuCause = DescribeState(state::kGpuWait).cause.name;

// The main thread, unless it mostly sleeps while another group is shown to work most of the time.
std::size_t BottleneckGroup(const GroupedProfile& grouped, const Report& report) {
  const std::vector<GroupReport>& groups = report.groups;
  std::size_t best = 0;
  if (groups[0].main && 2 * groups[0].active_instants >= report.samples) return best;
  for (std::size_t i = 1; i < groups.size(); ++i) {
    const bool lasts =
        grouped.estimator().OfInstants(groups[i].active_instants, report.samples).low > 0.5;
    if (!groups[i].helper && (lasts || !groups[0].main || !groups[0].of_first_kind) &&
        groups[i].active_instants > groups[best].active_instants) {
      best = i;
    }
  }
  return best;
}

std::string_view CauseOf(const Profile& profile, const Observation& thread) {
  if (thread.WaitsFor().empty()) return DescribeState(thread.state).cause.name;
  const auto communicates = [&](Id id) {
    return IsCommunication(profile.operations[Index(id)].name);
  };
  if (std::ranges::all_of(thread.WaitsFor(), communicates)) return kCommunicationCause.name;
  const auto is_copy = [&](Id id) {
    return profile.operations[Index(id)].kind == operation_kind::kCopy;
  };
  return std::ranges::all_of(thread.WaitsFor(), is_copy) ? kCopiesCause.name : kGpuCause;
}

std::vector<NamedShare> CountCauses(const GroupedProfile& grouped, Id group) {
  Tally tally;
  Counters<std::string_view> causes;
  grouped.TallyGroup(group, tally, [&](const Observation& thread) {
    const std::string_view cause = CauseOf(grouped.profile(), thread);
    if (!cause.empty()) tally.Add(causes.Of(cause, tally));
  });
  std::vector<NamedShare> shares;
  for (const auto& [cause, counter] : causes) {
    shares.push_back({std::string{cause}, tally.ShareOfState(counter, grouped.estimator())});
  }
  SortByShare(shares, &NamedShare::share);
  return shares;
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
  const bool waits = verdict.bound_by == kGpuCause || verdict.bound_by == kCopiesCause.name ||
                     verdict.bound_by == kCommunicationCause.name;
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

void PickTopOperation(const GpuReport& gpu, Verdict& verdict) {
  std::vector<NamedShare> operations = gpu.copies;
  for (const KernelReport& kernel : gpu.kernels) operations.push_back({kernel.name, kernel.total});
  SortByShare(operations, &NamedShare::share);
  if (operations.empty()) return;
  verdict.top_line = LineShare{{.function = operations[0].name}, operations[0].share};
  verdict.gain = GainWithout(operations[0].share);
}

void PickTopLine(const GroupedProfile& grouped, const GroupReport& group, Verdict& verdict) {
  const auto top = std::ranges::find_if(group.lines, [](const LineShare& line) {
    return !line.trunk && (line.total.high < 0.99 || 2 * line.self.fraction > line.total.fraction);
  });
  if (top == group.lines.end()) return;
  verdict.top_line = *top;
  if (group.threads == 1) verdict.gain = GainWithout(top->total);
  verdict.lead = FindLead(grouped, group, static_cast<std::size_t>(top - group.lines.begin()));
}

}  // namespace

std::optional<Verdict> Judge(const GroupedProfile& grouped, const Report& report) {
  if (report.groups.empty()) return std::nullopt;
  Verdict verdict{.group = BottleneckGroup(grouped, report)};
  const GroupReport& group = report.groups[verdict.group];

  verdict.causes = CountCauses(grouped, group.id);
  if (!verdict.causes.empty() && verdict.causes[0].share.low > 0.5) {
    verdict.bound_by = verdict.causes[0].name;
  }
  WeighGpus(grouped, report.gpus, verdict);

  if (IsFiltered(grouped.profile())) {
    // What is left of a line after a filter sets no limit on what removing it gains.
    if (verdict.bound_by.empty()) verdict.causes.clear();
  } else if (verdict.saturated_gpu) {
    PickTopOperation(report.gpus[*verdict.saturated_gpu], verdict);
  } else {
    verdict.imbalance = FindImbalance(group);
    if (verdict.imbalance) verdict.bound_by = "imbalance";
    PickTopLine(grouped, group, verdict);
  }
  return verdict;
}

}  // namespace stackpoll
