#include "analysis/verdict/top_line.h"

#include "analysis/verdict/costliest.h"
#include "base/text.h"
#include "runtimes/cuda.h"
#include "runtimes/pytorch.h"

namespace stackpoll {
namespace {

// A line that takes this much is looked into, if its time is in a library.
constexpr double kWorthOpening = 0.5;
constexpr double kWorthNaming = 0.15;

// A Hop, without the instant.
struct ChainStep {
  Id group = 0;
  Id stack = kNoId;
  WaitLink link;
  Id inner = kNoId;  // The stack of a runtime's own thread that works for it.

  auto operator<=>(const ChainStep&) const = default;
};
using ChainSteps = std::vector<ChainStep>;

// The package or file that a frame is from.
std::string_view OriginOf(const FrameRow& frame) {
  if (!frame.python) return frame.module;
  constexpr std::string_view kFolder = "-packages/";
  const std::size_t at = frame.file.rfind(kFolder);
  if (at == std::string::npos) return "";
  std::string_view rest = std::string_view{frame.file}.substr(at + kFolder.size());
  return TakeUntil(rest, '/');
}

template <typename Key>
const Key& Heaviest(const std::map<Key, double>& weights) {
  return std::ranges::max_element(weights, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

class TopLineFinder {
 public:
  TopLineFinder(const GroupedProfile& grouped, WaitChains& chains, Id group, bool past_waits)
      : grouped_(grouped),
        own_code_(grouped.own_code()),
        chains_(chains),
        group_(group),
        past_waits_(past_waits) {}

  std::optional<Share> Find(Verdict& verdict) {
    Tally tally;
    Visit(tally, [&](const ChainSteps& steps, double weight) { paths_[steps] += weight; });
    CostliestLine lines;
    for (const auto& [steps, weight] : paths_)
      lines.Add(steps.back().group, PlacesOf(Telling(steps.back())), weight);
    const std::optional<CostliestLine::Found> top = lines.Find();
    if (!top) return std::nullopt;
    top_ = *top;
    std::erase_if(paths_, [&](const auto& path) { return !IsOnTop(path.first.back()); });
    verdict.chain = MostCommonChain();
    verdict.in_library =
        ForeignRuntimeWithRow(top_.place.function) == nullptr &&
        !own_code_.IsOwn(*SplitAt(paths_.begin()->first.back().stack, top_.place)->second.front());
    if (top_.weight >= kWorthOpening * tally.trials().m) LookInside(verdict);
    NameCaller(verdict);
    const Share spared = Count(verdict);
    return IsStandIn(top_.place) && verdict.chain.size() == 1 ? std::nullopt
                                                              : std::optional{spared};
  }

 private:
  void Visit(Tally& tally, const std::function<void(const ChainSteps&, double)>& visit) {
    ChainSteps steps;
    chains_.TallyGroup(group_, tally, [&](WaitPath path, double weight) {
      const Observation& last = *path.back().thread;
      if (!last.WaitsFor().empty() || last.state == state::kLoopIdle ||
          (past_waits_ && last.state == state::kGpuWait && last.card == Observation::Card::kBusy))
        return;
      steps.clear();
      for (const Hop& hop : path) {
        const Id group = grouped_.GroupOf(*hop.thread);
        if (hop.link.is_inner) steps.back().inner = hop.thread->stack;
        if (hop.link.is_inner || (hop.thread->stack == kNoId && !steps.empty())) break;
        steps.push_back({group, hop.thread->stack, hop.link});
      }
      visit(steps, weight);
    });
  }

  Frames Telling(const ChainStep& step) const { return grouped_.Telling(step.group, step.stack); }

  std::vector<Place> PlacesOf(const Frames& frames) const {
    std::vector<Place> places;
    for (const FrameRow* frame : frames) places.push_back(own_code_.RowOf(*frame));
    return places;
  }

  // The frames of a stack below the innermost one of that line, and those above it.
  std::optional<std::pair<Frames, Frames>> SplitAt(Id stack, const Place& line) const {
    const Frames frames = FramesOf(grouped_.profile(), stack);
    const auto at = std::ranges::find_if(
        frames, [&](const FrameRow* frame) { return own_code_.RowOf(*frame) == line; });
    if (at == frames.end()) return std::nullopt;
    return std::pair{Frames{frames.begin(), at}, Frames{at, frames.end()}};
  }

  bool IsOnTop(const ChainStep& step) const {
    if (step.group != top_.scope) return false;
    // A runtime is on every stack of its program, but has a row only where nothing else does.
    if (ForeignRuntimeWithRow(top_.place.function) != nullptr)
      return std::ranges::count(PlacesOf(Telling(step)), top_.place) > 0;
    return SplitAt(step.stack, top_.place).has_value();
  }

  std::vector<Party> MostCommonChain() const {
    std::map<std::vector<std::tuple<Id, Place, WaitLink>>, double> chains;
    for (const auto& [steps, weight] : paths_) {
      std::vector<std::tuple<Id, Place, WaitLink>> chain;
      for (const ChainStep& step : steps) {
        WaitLink link = step.link;
        link.guessed = false;
        chain.emplace_back(step.group, &step == &steps.back() ? top_.place : PlaceOf(step), link);
      }
      chains[chain] += weight;
    }
    std::vector<Party> chain;
    for (const auto& [group, place, link] : Heaviest(chains))
      chain.push_back({group, place, {}, link});
    // A link is a guess if it is one for a good part of the time.
    for (std::size_t i = 0; i < chain.size(); ++i) {
      double guessed = 0;
      for (const auto& [steps, weight] : paths_)
        guessed += i < steps.size() && steps[i].link.guessed ? weight : 0;
      chain[i].link.guessed = guessed > kWorthNaming * top_.weight;
    }
    return chain;
  }

  Place PlaceOf(const ChainStep& step) const { return grouped_.PlaceOf(step.group, step.stack); }

  // What the top line calls, down to CUDA's entry points and PyTorch's operators.
  Frames Below(const ChainStep& step) const {
    Frames below = step.inner != kNoId ? FramesOf(grouped_.profile(), step.inner)
                                       : SplitAt(step.stack, top_.place)->first;
    DropCudaCall(below);
    const auto entry = std::ranges::find_if(
        below, [](const FrameRow* frame) { return !OperatorOf(frame->function).empty(); });
    if (entry != below.end()) below.erase(below.begin(), entry);
    std::erase_if(below, [](const FrameRow* frame) { return IsTorchPlumbing(*frame); });
    return below;
  }

  void LookInside(Verdict& verdict) const {
    if (2 * top_.self < top_.weight) return;
    CostliestLine lines;
    for (const auto& [steps, weight] : paths_) {
      // A wait for workers has nothing inside it.
      const ChainStep& step = steps.back();
      const Handoff* handoff = grouped_.roles().Of(step.stack).waits_in;
      if (step.inner == kNoId && handoff != nullptr && !handoff->is_guess) continue;
      Frames below = Below(step);
      KeepTelling(below);
      std::erase_if(below, [this](const FrameRow* frame) {
        return frame->function.empty() || IsStandardLibrary(*frame) ||
               IsCudaGlue(frame->function) || IsDeviceStub(frame->function) ||
               own_code_.IsOwn(*frame);
      });
      lines.Add(0, PlacesOf(below), weight);
    }
    const std::optional<CostliestLine::Found> found = lines.Find();
    if (found && found->weight >= kWorthNaming * top_.weight) verdict.inside = {{found->place}};
  }

  // A library's line means little without the nearest caller from elsewhere.
  void NameCaller(Verdict& verdict) const {
    const Place& line = verdict.inside ? verdict.inside->place : top_.place;
    std::map<Place, double> callers;
    for (const auto& [steps, weight] : paths_) {
      const auto split = SplitAt(steps.back().stack, line);
      if (!split || own_code_.IsOwn(*split->second.front())) continue;
      Frames above = split->second;
      const std::string_view origin = OriginOf(*above.front());
      KeepTelling(above);
      const auto caller = std::ranges::find_if(above, [&](const FrameRow* frame) {
        return OriginOf(*frame) != origin && !IsStandardLibrary(*frame) && !IsTorchPlumbing(*frame);
      });
      if (caller != above.end()) callers[own_code_.RowOf(**caller)] += weight;
    }
    if (!callers.empty() && Heaviest(callers) != top_.place) verdict.caller = Heaviest(callers);
  }

  // Whether a path goes through the chain's first `count` links, and on from there.
  bool Passes(const ChainSteps& steps, const std::vector<Party>& chain, std::size_t count) const {
    if (steps.size() <= count) return false;
    for (std::size_t i = 0; i < count; ++i) {
      if (steps[i].group != chain[i].group || PlaceOf(steps[i]) != chain[i].place) return false;
    }
    return true;
  }

  Share Count(Verdict& verdict) {
    Tally tally;
    const Tally::Counter top = tally.NewCounter();
    const Tally::Counter inside = tally.NewCounter();
    const Tally::Counter spared = tally.NewCounter();
    const Tally::Counter unplaced = tally.NewCounter();
    const std::vector<Party>& chain = verdict.chain;
    std::vector<Tally::Counter> links(chain.size() - 1);
    for (Tally::Counter& link : links) link = tally.NewCounter();
    std::map<ChainSteps, std::vector<Tally::Counter>> counters;
    Visit(tally, [&](const ChainSteps& steps, double weight) {
      const auto [entry, is_new] = counters.try_emplace(steps);
      std::vector<Tally::Counter>& hit = entry->second;
      if (is_new) {
        const bool on_top = paths_.contains(steps);
        // A line that works and also waits for others has both.
        const bool from_top = links.empty() && IsOnTop(steps[0]);
        if (on_top || from_top) hit.push_back(top);
        if (hit.empty() && UnknownCallerOf(grouped_.profile(), steps.back().stack) != nullptr)
          hit.push_back(unplaced);
        if (on_top && verdict.inside &&
            std::ranges::count(PlacesOf(Below(steps.back())), verdict.inside->place) > 0)
          hit.push_back(inside);
        for (std::size_t i = 0; i < links.size() && Passes(steps, chain, i + 1); ++i)
          hit.push_back(links[i]);
        // One of several workers can hold up the whole of a wait.
        if (on_top || from_top || (!links.empty() && Passes(steps, chain, 1)))
          hit.push_back(spared);
      }
      for (const Tally::Counter counter : hit) tally.Add(counter, weight);
    });
    const auto share = [&](Tally::Counter counter) {
      Share counted = tally.ShareOf(counter, grouped_.estimator());
      if (!IsStandIn(top_.place))
        counted = WithUnplaced(counted, tally.hits(unplaced).k / tally.trials().m);
      if (!links.empty()) counted.hits.reset();
      return counted;
    };
    verdict.top_line = LineShare{top_.place, share(top)};
    if (verdict.inside) verdict.inside->total = share(inside);
    for (std::size_t i = 0; i < chain.size(); ++i)
      verdict.chain[i].share = share(i < links.size() ? links[i] : top);
    return share(spared);
  }

  const GroupedProfile& grouped_;
  const OwnCode& own_code_;
  WaitChains& chains_;
  const Id group_;
  const bool past_waits_;
  std::map<ChainSteps, double> paths_;  // Once the top line is known, those that end on it.
  CostliestLine::Found top_;
};

}  // namespace

std::optional<Share> FindTopHostLine(const GroupedProfile& grouped, WaitChains& chains, Id group,
                                     bool past_waits, Verdict& verdict) {
  return TopLineFinder(grouped, chains, group, past_waits).Find(verdict);
}

}  // namespace stackpoll
