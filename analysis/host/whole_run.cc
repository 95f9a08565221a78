#include "analysis/host/whole_run.h"

#include <utility>

#include "analysis/instants.h"
#include "analysis/names/names.h"

namespace stackpoll {
namespace {

struct InstantCount {
  std::int64_t hits = 0;
  Id last = kNoId;

  void Hit(Id instant) { hits += std::exchange(last, instant) != instant ? 1 : 0; }
};

struct FunctionCounts {
  InstantCount total;
  InstantCount self;
};

}  // namespace

std::vector<RunShare> WholeRunShares(const GroupedProfile& grouped, const Report& report) {
  const Dataset& profile = grouped.profile();
  const Estimator& estimator = grouped.estimator();
  const std::vector<const GroupReport*> groups = report.GroupsInView(false);
  std::map<std::pair<std::string, std::string>, FunctionCounts> functions;
  std::map<std::pair<Id, Id>, std::vector<FunctionCounts*>> stacks;
  InstantCount uncertain;
  ForEachInstant(profile, [&](const Instant& instant) {
    for (const Observation& thread : instant.threads) {
      const Id group = grouped.GroupOf(thread);
      if (groups[Index(group)] == nullptr) continue;
      if (thread.run->uncertain) uncertain.Hit(instant.id);
      const auto [stack, is_new] = stacks.try_emplace({thread.stack, group});
      for (const FrameRow* frame : is_new ? grouped.Shown(group, thread.stack) : Frames{}) {
        stack->second.push_back(&functions[{FunctionOrOffset(Place::Of(*frame)), frame->module}]);
      }
      for (FunctionCounts* function : stack->second) function->total.Hit(instant.id);
      if (!stack->second.empty()) stack->second.front()->self.Hit(instant.id);
    }
  });

  std::vector<RunShare> rows;
  rows.reserve(functions.size());
  const std::int64_t instants = std::ssize(profile.instants);
  const auto share = [&](const InstantCount& count) {
    return Widened(estimator.OfInstants(count.hits, instants),
                   static_cast<double>(uncertain.hits) / static_cast<double>(instants));
  };
  for (const auto& [function, counts] : functions) {
    rows.push_back(
        {function.first, function.second, kNoId, share(counts.total), share(counts.self)});
  }
  for (const GpuReport& gpu : report.gpus) {
    for (const KernelReport& kernel : gpu.kernels) {
      rows.push_back({kernel.name, "", gpu.gpu.id, kernel.total, kernel.total});
    }
    for (const NamedShare& copy : gpu.copies) {
      rows.push_back({copy.name, "", gpu.gpu.id, copy.share, copy.share});
    }
  }
  SortByShare(rows, &RunShare::total);
  return rows;
}

}  // namespace stackpoll
