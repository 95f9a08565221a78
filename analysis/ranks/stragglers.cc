#include "analysis/ranks/stragglers.h"

#include <unordered_map>

#include "analysis/ranks/stages.h"
#include "analysis/stats/lateness.h"
#include "runtimes/cuda.h"

namespace stackpoll {
namespace {

// Of a rank's time.
constexpr double kImbalanceWorthSaying = 0.1;
constexpr double kExcessWorthSaying = 0.05;
constexpr double kPartOfLargestExcess = 0.2;
constexpr std::size_t kMostExcesses = 3;
// A process that was seen at fewer instants says nothing by itself.
constexpr double kFewestRankInstants = 20;

bool WaitsForOtherRanks(const Profile& profile, PeerWaits& waits, const Observation& thread) {
  const auto communicates = [&](Id id) {
    return IsCommunication(profile.operations[Index(id)].name);
  };
  return thread.stack != kNoId &&
         (waits.Holds(*thread.run) ||
          (!thread.WaitsFor().empty() && std::ranges::all_of(thread.WaitsFor(), communicates)));
}

// The samples of one rank, or of several together.
struct RankTime {
  Id process = 0;
  double samples = 0;
  double instants = 0;
  double uncertain = 0;
  double waits = 0;
  Id last_instant = kNoId;

  double waiting() const { return waits / samples; }
  Share ShareOf(double hits, Estimator estimator) const {
    estimator.set_uncertainty(uncertain / samples);
    return estimator.WithUncertainty(estimator.Binomial(hits / samples, instants));
  }
};

// Ranks move in step, so several are worth no more trials than one.
RankTime Pool(std::span<const RankTime> ranks) {
  RankTime all;
  for (const RankTime& rank : ranks) {
    all.samples += rank.samples;
    all.instants += rank.instants / static_cast<double>(ranks.size());
    all.uncertain += rank.uncertain;
    all.waits += rank.waits;
  }
  return all;
}

class ImbalanceFinder {
 public:
  ImbalanceFinder(const GroupedProfile& grouped, Id group)
      : grouped_(grouped), profile_(grouped.profile()), group_(group) {}

  // The wait of the rank that waits least is the cost of communicating. What the other ranks wait
  // beyond that is lost to imbalance.
  std::optional<Imbalance> Find() {
    const Share mean = CountRanks();
    if (ranks_.size() < 2) return std::nullopt;
    const Estimator each = grouped_.estimator().Simultaneous(static_cast<double>(ranks_.size()));
    const RankTime& least = ranks_.front();
    if (mean.low - least.ShareOf(least.waits, each).high < kImbalanceWorthSaying)
      return std::nullopt;
    const auto working = [&](const RankTime& rank) {
      return ProcessShare{rank.process, rank.ShareOf(rank.samples - rank.waits, each)};
    };
    Imbalance found{working(least), working(ranks_.back())};
    const Share& busiest = found.busiest.share;
    const Share& idlest = found.idlest.share;
    found.ratio = {busiest.fraction / idlest.fraction, busiest.low / idlest.high,
                   busiest.high / idlest.low};

    const double bound = least.waiting() + (mean.fraction - least.waiting()) / 3;
    const auto rest = std::ranges::upper_bound(ranks_, bound, {}, &RankTime::waiting);
    for (auto rank = ranks_.begin(); rank != ranks_.end(); ++rank)
      (rank < rest ? found.stragglers : found.others).push_back(rank->process);
    sides_ = {Pool({ranks_.begin(), rest}), Pool({rest, ranks_.end()})};
    found.waits = Compare({}, {sides_[0].waits, sides_[1].waits}, each);
    found.excesses = FindExcesses(found);
    return found;
  }

 private:
  using Pair = std::array<double, 2>;  // Samples of the stragglers, and of the others.

  Id ProcessOf(const Observation& thread) const {
    return profile_.threads[Index(thread.thread)].process;
  }

  // Sorts them by how much they wait, and returns the share of that in all their time.
  Share CountRanks() {
    std::vector<RankTime> ranks(profile_.processes.size());
    Tally tally;
    const Tally::Counter all = tally.NewCounter();
    ForEachInstant(profile_, [&](const Instant& instant) {
      double threads = 0;
      for (const Observation& thread : instant.threads) {
        if (grouped_.GroupOf(thread) != group_) continue;
        ++threads;
        RankTime& rank = ranks[Index(ProcessOf(thread))];
        ++rank.samples;
        rank.instants += std::exchange(rank.last_instant, instant.id) != instant.id ? 1 : 0;
        tally.BeginSample(thread.state, *thread.run);
        rank.uncertain += thread.run->InDoubt();
        if (!WaitsForOtherRanks(profile_, waits_, thread)) continue;
        ++rank.waits;
        tally.Add(all);
      }
      tally.EndTrial(threads);
      tally.EndPart(instant.ends);
    });
    const std::vector<double> uncertainties = UncertaintyByProcess(profile_);
    for (Id process = 0; process < std::ssize(ranks); ++process) {
      RankTime& rank = ranks[Index(process)];
      rank.process = process;
      rank.uncertain += uncertainties[Index(process)] * rank.samples;
      if (rank.instants >= kFewestRankInstants) ranks_.push_back(rank);
    }
    std::ranges::stable_sort(ranks_, {}, &RankTime::waiting);
    return tally.ShareOf(all, grouped_.estimator());
  }

  RankExcess Compare(RankExcess excess, const Pair& samples, const Estimator& estimator) const {
    excess.stragglers = sides_[0].ShareOf(samples[0], estimator);
    excess.others = sides_[1].ShareOf(samples[1], estimator);
    return excess;
  }

  // A wait for a core, or the collector, is no fault of the line that it falls on.
  std::pair<Place, std::string_view> AccountOf(Id stack, std::string_view state,
                                               std::string_view wait) const {
    if (state == state::kRunnable) return {{}, DescribeState(state).cause.name};
    if (grouped_.roles().Of(stack).collects_garbage) return {{}, kGarbageCause.name};
    return {grouped_.PlaceOf(group_, stack), wait.empty() ? state : wait};
  }

  std::vector<RankExcess> FindExcesses(const Imbalance& imbalance) {
    std::vector<std::optional<std::size_t>> sides(profile_.processes.size());
    for (const Id process : imbalance.stragglers) sides[Index(process)] = 0;
    for (const Id process : imbalance.others) sides[Index(process)] = 1;
    std::map<std::tuple<Id, std::string_view, std::string_view>, Pair> by_stack;
    ForEachInstant(profile_, [&](const Instant& instant) {
      for (const Observation& thread : instant.threads) {
        const std::optional<std::size_t> side = sides[Index(ProcessOf(thread))];
        if (!side || grouped_.GroupOf(thread) != group_ ||
            WaitsForOtherRanks(profile_, waits_, thread)) {
          continue;
        }
        ++by_stack[{thread.stack, thread.state, grouped_.roles().WaitOf(thread)}][*side];
      }
    });
    std::map<std::pair<Place, std::string_view>, Pair> accounts;
    for (const auto& [key, samples] : by_stack) {
      Pair& sum = accounts[AccountOf(std::get<0>(key), std::get<1>(key), std::get<2>(key))];
      sum = {sum[0] + samples[0], sum[1] + samples[1]};
    }
    const Estimator strict =
        grouped_.estimator().Simultaneous(static_cast<double>(accounts.size()));
    std::vector<RankExcess> excesses;
    const auto gap = [](const RankExcess& one) {
      return Difference(Estimate::Of(one.stragglers), Estimate::Of(one.others));
    };
    for (const auto& [account, samples] : accounts) {
      const RankExcess what{account.first, std::string{account.second}};
      const Estimate more = gap(Compare(what, samples, strict));
      if (more.low > 0 && more.value >= kExcessWorthSaying)
        excesses.push_back(Compare(what, samples, grouped_.estimator()));
    }
    std::ranges::stable_sort(excesses, std::greater{}, [&](auto& one) { return gap(one).value; });
    const double least = excesses.empty() ? 0 : gap(excesses[0]).value * kPartOfLargestExcess;
    std::erase_if(excesses, [&](const RankExcess& one) { return gap(one).value < least; });
    excesses.resize(std::min(excesses.size(), kMostExcesses));
    return excesses;
  }

  const GroupedProfile& grouped_;
  const Dataset& profile_;
  const Id group_;
  PeerWaits waits_{profile_};
  std::vector<RankTime> ranks_;
  std::array<RankTime, 2> sides_;  // As a Pair.
};

Share ShareOfPeerWaits(const GroupedProfile& grouped, Id group) {
  PeerWaits waits(grouped.profile());
  Tally tally;
  const Tally::Counter waiting = tally.NewCounter();
  grouped.TallyGroup(group, tally, [&](const Observation& thread) {
    if (WaitsForOtherRanks(grouped.profile(), waits, thread)) tally.Add(waiting);
  });
  return tally.ShareOf(waiting, grouped.estimator());
}

}  // namespace

std::vector<RankStage> RankStagesOf(const GroupedProfile& grouped, Id group) {
  std::vector<RankStage> stages;
  const std::optional<Id> family = grouped.group(group).stage_of;
  if (!family || !grouped.group(group).main) return stages;
  for (Id id = 0; id < std::ssize(grouped.groups()); ++id) {
    if (grouped.group(id).main && grouped.group(id).stage_of == family)
      stages.push_back({id, ShareOfPeerWaits(grouped, id)});
  }
  std::ranges::stable_sort(stages, {}, [](const RankStage& stage) { return stage.waits.fraction; });
  return stages.size() > 1 ? stages : std::vector<RankStage>{};
}

std::optional<Imbalance> FindImbalance(const GroupedProfile& grouped, Id group) {
  if (grouped.group(group).processes.size() < 2) return std::nullopt;
  return ImbalanceFinder(grouped, group).Find();
}

}  // namespace stackpoll
