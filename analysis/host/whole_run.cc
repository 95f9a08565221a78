#include "analysis/host/whole_run.h"

#include <utility>

#include "analysis/instants.h"
#include "analysis/names/names.h"

namespace stackpoll {
namespace {

// Counts an instant once, however many threads hit it.
struct InstantCount {
  explicit InstantCount(Tally& tally) : counter(tally.NewCounter()) {}

  void Hit(Tally& tally, Id instant) {
    if (std::exchange(last, instant) != instant) tally.Add(counter);
  }

  Tally::Counter counter;
  Id last = kNoId;
};

struct FunctionCounts {
  explicit FunctionCounts(Tally& tally) : total(tally), self(tally) {}

  InstantCount total;
  InstantCount self;
};

}  // namespace

std::vector<RunShare> WholeRunShares(const GroupedProfile& grouped, const Report& report) {
  const Dataset& profile = grouped.profile();
  const Estimator& estimator = grouped.estimator();
  const std::vector<const GroupReport*> groups = report.GroupsInView(false);
  std::map<std::pair<std::string, Id>, FunctionCounts> functions;
  std::map<std::pair<Id, Id>, std::vector<FunctionCounts*>> stacks;
  Tally tally;
  const Tally::Counter in_doubt = tally.NewCounter();
  ForEachInstant(profile, [&](const Instant& instant) {
    double most_doubt = 0;
    for (const Observation& thread : instant.threads) {
      const Id group = grouped.GroupOf(thread);
      if (groups[Index(group)] == nullptr) continue;
      most_doubt = std::max(most_doubt, thread.run->InDoubt());
      const auto [stack, is_new] = stacks.try_emplace({thread.stack, group});
      for (const FrameRow* frame : is_new ? grouped.Shown(group, thread.stack) : Frames{}) {
        const std::pair key{FunctionOrOffset(Place::Of(*frame)), grouped.functions().IdOf(*frame)};
        stack->second.push_back(&functions.try_emplace(key, tally).first->second);
      }
      for (FunctionCounts* function : stack->second) function->total.Hit(tally, instant.id);
      if (!stack->second.empty()) stack->second.front()->self.Hit(tally, instant.id);
    }
    if (most_doubt > 0) tally.Add(in_doubt, most_doubt);
    if (!profile.instants[Index(instant.id)].disturbed) tally.EndTrial(1);
    tally.EndPart(instant.ends);
  });

  std::vector<RunShare> rows;
  rows.reserve(functions.size());
  const double doubt = tally.ShareOfInstants(in_doubt, estimator).fraction;
  const auto share = [&](const InstantCount& count) {
    return Widened(tally.ShareOfInstants(count.counter, estimator), doubt);
  };
  for (const auto& [key, counts] : functions) {
    const Function& function = grouped.functions().all()[Index(key.second)];
    rows.push_back({key.first, function.module, kNoId, share(counts.total), share(counts.self),
                    function.file, function.line, function.qualifier});
  }
  for (const GpuReport& gpu : report.gpus) {
    // A whole run has phases, so its traced stage says nothing of the rest.
    const double seen = profile.run.whole ? static_cast<double>(gpu.samples) /
                                                static_cast<double>(gpu.possible_samples)
                                          : 1;
    const auto add = [&](const std::string& name, Share part) {
      if (seen < 1)
        part = {part.fraction * seen, part.low * seen, part.high * seen + 1 - seen, part.hits,
                part.n};
      rows.push_back({name, "", gpu.gpu.id, part, part});
    };
    for (const KernelReport& kernel : gpu.kernels) add(kernel.name, kernel.total);
    for (const CopyReport& copy : gpu.copies) add(copy.name, copy.share);
  }
  SortByShare(rows, &RunShare::total);
  return rows;
}

}  // namespace stackpoll
