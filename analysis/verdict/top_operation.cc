#include "analysis/verdict/top_operation.h"

#include "analysis/verdict/costliest.h"
#include "runtimes/pytorch.h"

namespace stackpoll {
namespace {

// The largest first.
std::vector<NamedShare> KernelsAndCopies(const GpuReport& gpu) {
  std::vector<NamedShare> all;
  all.reserve(gpu.kernels.size() + gpu.copies.size());
  for (const KernelReport& kernel : gpu.kernels) all.push_back({kernel.name, kernel.total});
  for (const CopyReport& copy : gpu.copies) all.push_back({copy.name, copy.share});
  SortByShare(all, &NamedShare::share);
  return all;
}

// `line` is the top one in the first of `ranked`, or else launches more of it than any other.
void SetTopOperation(const std::vector<NamedShare>& ranked, const LineShare& line, bool launches,
                     Verdict& verdict) {
  const NamedShare& work = verdict.operation.emplace(ranked[0]);
  for (const auto& [name, share] : std::span{ranked}.subspan(1)) {
    if (share.high > work.share.low) verdict.rival_operations.push_back(name);
  }
  verdict.launches_operation = launches && 2 * line.total.fraction > work.share.fraction;
  verdict.top_line = !launches || verdict.launches_operation
                         ? line
                         : LineShare{{.function = work.name}, work.share};
}

LineShare TopLauncher(const Launchers& launchers) {
  if (launchers.lines.empty()) return {};
  const LaunchLine top =
      std::ranges::max(launchers.lines, {}, [](auto& one) { return one.self.fraction; });
  return {top.place, top.self};
}

std::optional<LineShare> TopKernelLine(const GroupedProfile& grouped, const KernelReport& kernel) {
  // The line that the others wait for is the one to change.
  const auto awaited = std::ranges::max_element(kernel.lines, {}, &KernelLine::moved);
  if (awaited != kernel.lines.end() && awaited->moved > 0.5 && awaited->place.has_source() &&
      !IsGeneratedByTorch(awaited->place.file))
    return LineShare{awaited->place, Product(kernel.total, *awaited->caused)};
  std::map<Id, double> stacks;
  for (const WeightedBatch& batch : kernel.batches) {
    for (const auto& [stack, weight] : batch.by_stack) stacks[stack] += weight;
  }
  CostliestLine lines;
  for (const auto& [stack, weight] : stacks) {
    std::vector<Place> places;
    for (const FrameRow* frame : grouped.own_code().Shown(stack, kernel.shows_all)) {
      const Place place = grouped.own_code().RowOf(*frame);
      if (place.has_source() && !IsGeneratedByTorch(place.file)) places.push_back(place);
    }
    lines.Add(0, places, weight);
  }
  const std::optional<CostliestLine::Found> top = lines.Find();
  if (!top) return std::nullopt;
  return LineShare{top->place,
                   std::ranges::find(kernel.lines, top->place, &KernelLine::place)->total};
}

}  // namespace

bool PickTopOperation(const GroupedProfile& grouped, const GpuReport& gpu, Verdict& verdict) {
  const KernelReport* kernel = gpu.kernels.empty() ? nullptr : &gpu.kernels.front();
  const double largest = kernel != nullptr ? kernel->total.fraction : -1;
  if (!gpu.copies.empty() && gpu.copies[0].share.fraction > largest) {
    SetTopOperation(KernelsAndCopies(gpu), TopLauncher(gpu.copies[0].launchers), true, verdict);
    return true;
  }
  if (kernel == nullptr) return false;
  const std::vector<NamedShare>& operators = gpu.launchers.torch.operators;
  if (!operators.empty() && (!kernel->op.empty() || operators[0].share.fraction > largest)) {
    const auto launcher = gpu.launchers.operator_lines.find(operators[0].name);
    const bool is_known = launcher != gpu.launchers.operator_lines.end();
    const auto main = std::ranges::find(gpu.kernels, operators[0].name, &KernelReport::op);
    if (main != gpu.kernels.end()) verdict.kernel = main->operation;
    SetTopOperation(operators, is_known ? launcher->second : LineShare{}, true, verdict);
    return false;
  }
  const std::optional<LineShare> line = TopKernelLine(grouped, *kernel);
  verdict.kernel = kernel->operation;
  SetTopOperation(KernelsAndCopies(gpu), line.value_or(TopLauncher(kernel->launchers)), !line,
                  verdict);
  return (line || kernel->is_own) && (kernel->shapes.empty() || !kernel->shapes[0].at_limit);
}

}  // namespace stackpoll
