#include "analysis/gpu/kernel_findings.h"

namespace stackpoll {
namespace {

namespace kind = instruction_kind;

// Of the wall time. Less is not worth a sentence.
constexpr double kWorthExplaining = 0.02;
// Coalesced accesses take up to 4 turns.
constexpr double kScatteredTurns = 7;
// A shorter kernel takes about as long with any grid.
constexpr double kShortestSplitNs = 50e3;

double FractionOf(const std::optional<Share>& share) { return share ? share->fraction : 0; }

class FaultFinder {
 public:
  FaultFinder(const KernelCauses& causes, KernelReport& kernel)
      : causes_(causes), kernel_(kernel) {}

  // The samples alone show these.
  void FindInCode() {
    const KernelCauses::OfKind local = causes_.Of({kind::kLocal});
    if (local.part >= 0.3) Add(kernel_fault::kSpills, local);
    // Code that is meant to be in double precision seldom converts.
    const KernelCauses::OfKind wide = causes_.Of({kind::kWidening, kind::kFp64, kind::kFma64});
    const KernelCauses::OfKind converting = causes_.Of({kind::kWidening});
    if (wide.part >= 0.3 && converting.part >= 0.1)
      Add(kernel_fault::kDoublePrecision, {wide.part, 0, converting.lines});
  }

  void FindByCounters(const KernelShape& shape, const KernelCounters& counters) {
    const bool scattered =
        counters.turns_per_access >= kScatteredTurns && FractionOf(counters.tensor) < 0.1;
    const KernelCauses::OfKind global = causes_.Of({kind::kGlobal});
    const KernelCauses::OfKind shared = causes_.Of({kind::kShared});
    const KernelCauses::OfKind both = causes_.Of({kind::kGlobal, kind::kShared});
    if (scattered && both.part >= 0.5) {
      // Loads that are coalesced wait too, so only their absence rules them out.
      if (shared.part >= 0.75 * both.part) {
        Add(kernel_fault::kBankConflicts, shared);
      } else if (shared.part < 0.02) {
        Add(kernel_fault::kUncoalesced, global);
      } else {
        Add(kernel_fault::kScattered, both);
      }
    }
    // Atomics on different addresses keep the caches busy, if there are enough warps to issue them.
    const KernelCauses::OfKind atomic = causes_.Of({kind::kAtomic});
    const bool stands = counters.l2 &&
                        std::max(FractionOf(counters.memory), FractionOf(counters.l2)) < 0.1 &&
                        (FractionOf(counters.l1) < 0.1 || scattered);
    if (atomic.part >= 0.4 && stands && WarpsInUse(shape) >= 0.25)
      Add(kernel_fault::kContendedAtomics, atomic);
    if (counters.active_threads.value_or(32) < 16 && shape.threads() >= 32 &&
        FractionOf(counters.compute) >= 0.4)
      Add(kernel_fault::kDivergence, causes_.Of());
  }

  void FindInLaunch(const KernelShape& shape, bool runs_alone) {
    if (!shape.occupancy || !runs_alone || shape.mean_ns < kShortestSplitNs) return;
    const bool waits = shape.limited_by == kernel_limit::kLatency;
    if (shape.limited_by == kernel_limit::kParallelism ||
        (waits && shape.occupancy->waves < 0.5 && WarpsInUse(shape) <= 0.125)) {
      kernel_.findings.push_back({kernel_fault::kSmallGrid, MainLauncher(), 1});
    } else if (waits && kernel_.findings.empty() && shape.occupancy->waves >= 0.5 &&
               shape.occupancy->possible() <= 0.25) {
      kernel_.findings.push_back({kernel_fault::kLowOccupancy, MainLauncher(), 1});
    }
  }

 private:
  // Of all that the chip has room for.
  static double WarpsInUse(const KernelShape& shape) {
    return shape.occupancy ? shape.occupancy->possible() * std::min(shape.occupancy->waves, 1.0)
                           : 0;
  }

  void Add(std::string_view code, const KernelCauses::OfKind& cost) {
    const auto top =
        std::ranges::max_element(cost.lines, {}, [](auto& line) { return line.second; });
    kernel_.findings.push_back({code, top != cost.lines.end() ? top->first : Place{}, cost.part});
  }

  Place MainLauncher() const {
    const std::vector<LaunchLine>& lines = kernel_.launchers.lines;
    const auto top =
        std::ranges::max_element(lines, {}, [](auto& line) { return line.self.fraction; });
    if (top != lines.end() && top->place.has_source()) return top->place;
    return kernel_.lines.empty() ? Place{} : kernel_.lines[0].place;
  }

  const KernelCauses& causes_;
  KernelReport& kernel_;
};

// The samples of warps that issue are a fair draw from the instructions that ran.
void EstimateFlops(const KernelCauses& causes, const KernelReport& kernel, KernelShape& shape) {
  constexpr double kLeastSamples = 1000;
  if (!shape.counters || !shape.counters->instructions_per_s || shape.part < 0.9 ||
      FractionOf(shape.counters->tensor) >= 0.05 || FractionOf(shape.counters->compute) < 0.1 ||
      kernel.pc_samples < kLeastSamples || causes.Of().issued == 0) {
    return;
  }
  const double per_instruction = causes.Of({kind::kFp32, kind::kFp64}).issued +
                                 2 * causes.Of({kind::kFma32, kind::kFma64}).issued;
  if (per_instruction >= 0.1)
    shape.counters->flops = per_instruction * *shape.counters->instructions_per_s;
}

}  // namespace

void ExplainKernel(const KernelCauses& causes, bool runs_alone, KernelReport& kernel) {
  // It comes from the cubin, as the causes do.
  for (KernelShape& shape : kernel.shapes) {
    if (shape.local_bytes == 0 && causes.by_instruction.empty()) shape.local_bytes.reset();
    // More blocks help only a kernel that lasts, has the chip to itself, and waits for no peer.
    if (shape.limited_by == kernel_limit::kParallelism &&
        (kernel.communication || !runs_alone || shape.mean_ns < kShortestSplitNs))
      shape.limited_by = {};
  }
  KernelShape* shape =
      !kernel.shapes.empty() && kernel.shapes[0].part >= 0.7 ? kernel.shapes.data() : nullptr;
  if (shape != nullptr) EstimateFlops(causes, kernel, *shape);
  // A kernel that a library launches is the user's all the same if it has lines of theirs.
  const bool can_change = kernel.is_own || (!kernel.shows_all && !kernel.lines.empty());
  if (!can_change || kernel.total.fraction < kWorthExplaining) return;
  FaultFinder finder(causes, kernel);
  finder.FindInCode();
  if (shape == nullptr) return;
  if (shape->counters) finder.FindByCounters(*shape, *shape->counters);
  finder.FindInLaunch(*shape, runs_alone);
  // It may be at a limit with work that it need not do.
  shape->at_limit &= kernel.findings.empty();
}

}  // namespace stackpoll
