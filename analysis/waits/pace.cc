#include "analysis/waits/pace.h"

#include "profile/waits.h"

namespace stackpoll {
namespace {

// A main thread that wants to get on for less of its time only watches the others.
constexpr double kEngagedMain = 0.1;
constexpr double kAwaited = 0.01;

// How much of a group's time is work, or a wait for work to be done.
struct Engagement {
  double samples = 0;
  std::int64_t instants = 0;
  Id last = kNoId;
  std::map<Id, double> awaited;  // By group.
  double in_own_waits = 0;       // Sleeps and waits for the network, in the user's code.
};

bool IsEngaged(const GroupedProfile& grouped, WaitPath path) {
  const Observation& end = *path.back().thread;
  const std::string_view wait = grouped.roles().WaitOf(end);
  // Any idle pool seems to wait for a main thread that sleeps or listens.
  const bool is_sure =
      path.size() > 1 &&
      (!path[1].link.guessed || grouped.group(grouped.GroupOf(*path.front().thread)).main);
  const bool holds_up = is_sure && (wait == wait_kind::kSleep || wait == wait_kind::kNetwork);
  // The idle workers of some pools wait for a lock, whose holder waits for work.
  const bool idle_pool = path.size() > 1 && path[1].link.kind == party_kind::kLock &&
                         grouped.GroupOf(end) == grouped.GroupOf(*path.front().thread);
  return DescribeState(end.state).active || wait == wait_kind::kDisk || end.run->callback != 0 ||
         grouped.roles().Of(end.stack).in_collective || wait == wait_kind::kStopped ||
         (holds_up && (!idle_pool || wait == wait_kind::kSleep));
}

std::vector<Engagement> CountEngagement(const GroupedProfile& grouped, WaitChains& chains) {
  std::vector<Engagement> groups(grouped.groups().size());
  ForEachInstant(grouped.profile(), [&](const Instant& instant) {
    chains.Enter(instant);
    Engagement* group = nullptr;
    const WaitChains::Visit count = [&](WaitPath path, double weight) {
      if (!IsEngaged(grouped, path)) return;
      group->samples += weight;
      group->instants += std::exchange(group->last, instant.id) != instant.id ? 1 : 0;
      for (const Hop& hop : path.subspan(1)) group->awaited[grouped.GroupOf(*hop.thread)] += weight;
    };
    for (const Observation& thread : instant.threads) {
      group = &groups[Index(grouped.GroupOf(thread))];
      chains.Follow(thread, count);
      const std::string_view wait = grouped.roles().WaitOf(thread);
      if ((wait == wait_kind::kSleep || wait == wait_kind::kNetwork) &&
          grouped.roles().Of(thread.stack).has_own_code)
        ++group->in_own_waits;
    }
  });
  return groups;
}

// Beside an event loop that is mostly idle: the threads that have more to do, or failing that those
// that wait in the user's code while the loop has next to nothing.
Id ChooseBesideLoop(const GroupReport& loop, const std::vector<GroupReport>& groups,
                    const std::vector<Engagement>& engagement) {
  const auto most = [&](double Engagement::*amount, double least) {
    Id best = loop.id;
    for (const GroupReport& group : groups) {
      const double its = engagement[Index(group.id)].*amount;
      if (!group.helper && group.id != loop.id && its > least)
        std::tie(best, least) = std::tie(group.id, its);
    }
    return best;
  };
  const double own = engagement[Index(loop.id)].samples;
  const Id works = most(&Engagement::samples, std::max(own, kAwaited * loop.trials.m));
  if (works != loop.id || own >= kEngagedMain * loop.trials.m) return works;
  return most(&Engagement::in_own_waits, kEngagedMain * loop.trials.m);
}

// The main thread, unless it hardly works or waits for work, and another group mostly does.
Id ChooseGroup(const GroupedProfile& grouped, const std::vector<GroupReport>& groups,
               const std::vector<Engagement>& engagement) {
  const auto shown = std::ranges::find(groups, false, &GroupReport::idle);
  const GroupReport& first = shown != groups.end() ? *shown : groups.front();
  const std::int64_t instants = grouped.profile().HostInstants();
  const auto of = [&](Id id) -> const Engagement& { return engagement[Index(id)]; };
  const bool leads = first.main && first.of_first_kind;
  const double engaged = static_cast<double>(of(first.id).instants) / static_cast<double>(instants);
  if (first.StateShare(state::kLoopIdle).fraction > 0.5 && engaged < 0.5) {
    // Workers that the loop waits for are reached through it.
    const Id beside = ChooseBesideLoop(first, groups, engagement);
    return of(first.id).awaited.contains(beside) ? first.id : beside;
  }
  if (first.main && engaged >= (leads ? kEngagedMain : 0.5)) return first.id;
  Id best = first.id;
  for (const GroupReport& group : groups) {
    const bool lasts = grouped.estimator().OfInstants(of(group.id).instants, instants).low > 0.5;
    const bool wrapper = group.idle && group.main;
    if (!group.helper && !wrapper && (lasts || !leads) && of(group.id).samples > of(best).samples)
      best = group.id;
  }
  return best;
}

// What one group's lines wait for.
class PartyTally {
 public:
  void Add(const GroupedProfile& grouped, WaitChains& chains, const Observation& thread) {
    ++threads_;
    tally_.BeginSample(thread.state, *thread.run);
    chains.Follow(thread, [&](WaitPath path, double weight) {
      if (path.size() < 2) return;
      const WaitLink& link = path[1].link;
      if (link.kind != party_kind::kLock && !link.noun.empty())
        tally_.Add(pools_.Of(link.noun, tally_), weight);
      if (link.is_inner) return void(inner_.insert(grouped.GroupOf(*path[1].thread)));
      const Observation& party = *path[1].thread;
      const auto [entry, is_new] =
          counters_.try_emplace({thread.stack, grouped.GroupOf(party), party.stack, path[1].link});
      if (is_new) entry->second = CountersOf(grouped, thread, path[1]);
      for (const Tally::Counter counter : entry->second) tally_.Add(counter, weight);
    });
  }

  void EndInstant(const Instant& instant) {
    tally_.EndTrial(std::exchange(threads_, 0));
    tally_.EndPart(instant.ends);
  }

  void AddTo(GroupReport& group, const Estimator& estimator) const {
    std::map<Place, LineShare*> lines;
    for (LineShare& line : group.lines) lines[line.place] = &line;
    for (const auto& [key, counter] : parties_) {
      const auto& [line, party_group, place, link] = key;
      Share share = tally_.ShareOf(counter, estimator);
      share.hits.reset();
      lines.at(line)->parties.push_back({party_group, place, share, link});
    }
    for (LineShare& line : group.lines) SortByShare(line.parties, &Party::share);
    for (const auto& [noun, counter] : pools_)
      group.waits_on.push_back({std::string{noun}, tally_.ShareOf(counter, estimator)});
    SortByShare(group.waits_on, &NamedShare::share);
  }

  // The groups of a runtime's own threads that it has waited for.
  const std::set<Id>& inner() const { return inner_; }

 private:
  std::vector<Tally::Counter> CountersOf(const GroupedProfile& grouped, const Observation& thread,
                                         const Hop& hop) {
    const Id group = grouped.GroupOf(*hop.thread);
    const Place place = hop.thread->stack == kNoId ? Place{.function = "[unknown line]"}
                                                   : grouped.PlaceOf(group, hop.thread->stack);
    std::set<Tally::Counter> counters;
    for (const FrameRow* frame : grouped.Shown(grouped.GroupOf(thread), thread.stack))
      counters.insert(
          parties_.Of({grouped.own_code().RowOf(*frame), group, place, hop.link}, tally_));
    return {counters.begin(), counters.end()};
  }

  Tally tally_;
  double threads_ = 0;
  std::set<Id> inner_;
  Counters<std::string_view> pools_;
  Counters<std::tuple<Place, Id, Place, WaitLink>> parties_;
  std::map<std::tuple<Id, Id, Id, WaitLink>, std::vector<Tally::Counter>> counters_;
};

}  // namespace

Id FindPaceSetter(const GroupedProfile& grouped, WaitChains& chains,
                  std::vector<GroupReport>& groups) {
  const std::vector<Engagement> engagement = CountEngagement(grouped, chains);
  GroupReport& chosen = groups[Index(ChooseGroup(grouped, groups, engagement))];
  chosen.idle = false;
  for (const auto& [group, samples] : engagement[Index(chosen.id)].awaited) {
    if (samples >= kAwaited * chosen.trials.m) groups[Index(group)].idle = false;
  }
  return chosen.id;
}

void AddParties(const GroupedProfile& grouped, WaitChains& chains,
                std::vector<GroupReport>& groups) {
  if (chains.empty()) return;
  std::map<Id, PartyTally> tallies;
  for (const GroupReport& group : groups) {
    if (!group.idle) tallies[group.id];
  }
  ForEachInstant(grouped.profile(), [&](const Instant& instant) {
    chains.Enter(instant);
    for (const Observation& thread : instant.threads) {
      const auto tally = tallies.find(grouped.GroupOf(thread));
      if (tally != tallies.end()) tally->second.Add(grouped, chains, thread);
    }
    for (auto& [id, tally] : tallies) tally.EndInstant(instant);
  });
  for (GroupReport& group : groups) {
    if (group.idle) continue;
    tallies.at(group.id).AddTo(group, grouped.estimator());
    for (const Id id : tallies.at(group.id).inner())
      groups[Index(id)].is_inner = groups[Index(id)].helper;
  }
}

}  // namespace stackpoll
