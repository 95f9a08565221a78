#include "analysis/waits/wait_chains.h"

#include "analysis/host/tasks.h"
#include "profile/waits.h"

namespace stackpoll {
namespace {

constexpr std::size_t kLongestChain = 6;
// Beyond this, a wait that is shared among many is not shared again.
constexpr double kLeastWeight = 1e-3;
// In instants. Who works alone during a shorter wait is mostly chance.
constexpr std::int64_t kLongWait = 20;
constexpr Id kInstantsToExit = 2;
// More candidates than this take turns.
constexpr std::size_t kMostParties = 8;

// Whether a thread that is blocked so has nothing to do, if no code of the user's asked for it.
bool WaitsForWork(std::string_view wait) {
  return wait == wait_kind::kCondition || wait == wait_kind::kLock || wait == wait_kind::kPipe ||
         wait == wait_kind::kOther;
}

}  // namespace

WaitChains::WaitChains(const GroupedProfile& grouped)
    : grouped_(grouped),
      profile_(grouped.profile()),
      tasks_wait_elsewhere_(TasksWaitElsewhere(grouped)),
      last_instant_(profile_.threads.size(), kNoId),
      by_thread_(profile_.threads.size()) {
  for (const SampleRow& run : profile_.samples) {
    last_instant_[Index(run.thread)] = run.first_instant + run.count - 1;
    empty_ &= !run.party;
  }
  if (profile_.threads.size() > 1) GatherEvidence();
}

Id WaitChains::ProcessOf(const Observation& thread) const {
  return profile_.threads[Index(thread.thread)].process;
}

void WaitChains::GatherEvidence() {
  ForEachInstant(profile_, [&](const Instant& instant) {
    Enter(instant);
    std::set<std::tuple<Id, Id, Id>> seen;
    for (const Observation& thread : instant.threads) {
      const Search search = SearchFor(thread);
      if (search == Search::kNone) continue;
      const Threads& candidates = Candidates(thread, search);
      if (candidates.empty()) continue;
      empty_ = false;
      const Id group = grouped_.GroupOf(thread);
      if (seen.emplace(ProcessOf(thread), group, thread.stack).second) {
        std::set<Id>& groups = at_work_[{group, thread.stack}];
        for (const Observation* other : candidates) groups.insert(grouped_.GroupOf(*other));
      }
      Weigh(thread, search, candidates);
    }
  });
}

// A wait for an exit was for those that exit with its end, and a long wait for workers is for those
// that work on alone.
void WaitChains::Weigh(const Observation& thread, Search search, const Threads& candidates) {
  const SampleRow& run = *thread.run;
  const bool for_workers = search == Search::kWorkers;
  const bool for_exit = run.first_instant + run.count == instant_ + 1 &&
                        grouped_.roles().WaitOf(thread) == wait_kind::kChild;
  if (for_workers ? run.count < kLongWait : !for_exit) return;
  std::optional<Id> only;
  for (const Observation* other : candidates) {
    if (!for_workers && last_instant_[Index(other->thread)] > instant_ + kInstantsToExit) continue;
    if (only && only != grouped_.GroupOf(*other)) return;
    only = grouped_.GroupOf(*other);
  }
  if (only) ++votes_[&run][*only];
}

void WaitChains::Enter(const Instant& instant) {
  instant_ = instant.id;
  present_ = instant.threads;
  by_process_.clear();
  candidates_.clear();
  for (const Id thread : listed_) by_thread_[Index(thread)] = nullptr;
  listed_.clear();
  for (const Observation& thread : present_) {
    by_thread_[Index(thread.thread)] = &thread;
    listed_.push_back(thread.thread);
  }
}

// As `timeout` does, which learns of the exit by a signal.
bool WaitChains::MayWrapChild(const Observation& thread) const {
  return profile_.threads[Index(thread.thread)].main &&
         profile_.processes[Index(ProcessOf(thread))].parent &&
         !grouped_.roles().Of(thread.stack).has_own_code &&
         grouped_.roles().WaitOf(thread) == wait_kind::kOther;
}

WaitChains::Search WaitChains::SearchFor(const Observation& thread) const {
  if (thread.state == state::kGilWait) return Search::kGilHolder;
  if (thread.state == state::kLoopIdle && tasks_wait_elsewhere_) return Search::kNone;
  if (!IsAsleep(thread.state) || thread.stack == kNoId) return Search::kNone;
  const StackRole& role = grouped_.roles().Of(thread.stack);
  if (role.waits_in != nullptr) return Search::kWorkers;
  if (MayWrapChild(thread)) return Search::kChildren;
  // A shell or make has no code of the user's. Another thread without any is a library's reaper.
  const bool for_child = thread.run->wait == wait_kind::kChild;
  if (!role.has_own_code && !(for_child && profile_.threads[Index(thread.thread)].main))
    return Search::kNone;
  const std::string_view wait = grouped_.roles().WaitOf(thread);
  if (thread.run->party && wait != wait_kind::kCondition) return Search::kNone;
  if (for_child) return Search::kChildren;
  if (wait == wait_kind::kChild) return role.reaps ? Search::kChildren : Search::kOwnThreads;
  const bool on_futex =
      wait == wait_kind::kCondition || (wait == wait_kind::kLock && role.in_python);
  if (!on_futex) return Search::kNone;
  if (!role.waits_plainly) return Search::kGpuWaiter;
  return thread.run->wait == wait_kind::kCondition ? Search::kOwnThreads : Search::kNone;
}

bool WaitChains::IsCandidate(const Observation& other, Search search,
                             const Handoff* handoff) const {
  const StackRole& role = grouped_.roles().Of(other.stack);
  const std::string_view wait = grouped_.roles().WaitOf(other);
  switch (search) {
    case Search::kWorkers:
      return role.WorksIn(*handoff) &&
             (role.has_own_code || role.in_collective || !WaitsForWork(wait));
    case Search::kOwnThreads:
      return role.has_own_code && wait != wait_kind::kCondition && wait != wait_kind::kLock &&
             wait != wait_kind::kChild;
    case Search::kGilHolder:
      return role.has_python && (other.state == state::kCpu || other.state == state::kRunnable);
    default:
      return !role.has_own_code && other.state == state::kGpuWait;
  }
}

const WaitChains::Threads& WaitChains::Candidates(const Observation& thread, Search search) {
  const Id process = ProcessOf(thread);
  const Handoff* handoff =
      search == Search::kWorkers ? grouped_.roles().Of(thread.stack).waits_in : nullptr;
  const auto [entry, is_new] = candidates_.try_emplace({search, process, handoff});
  Threads& found = entry->second;
  if (!is_new) return found;
  if (by_process_.empty()) {
    for (const Observation& other : present_) {
      const Id own = ProcessOf(other);
      by_process_[own].threads.push_back(&other);
      const std::optional<Id> parent = profile_.processes[Index(own)].parent;
      if (parent && profile_.threads[Index(other.thread)].main)
        by_process_[*parent].children.push_back(&other);
    }
  }
  if (search == Search::kChildren) return found = by_process_[process].children;
  for (auto member = by_process_.find(process); member != by_process_.end(); ++member) {
    if (search != Search::kWorkers && member->first != process) break;
    if (!profile_.IsInFamily(member->first, process)) continue;
    for (const Observation* other : member->second.threads) {
      if (IsCandidate(*other, search, handoff)) found.push_back(other);
    }
  }
  // Native code may have let go of the GIL, and the interpreter has not.
  const auto in_python = [&](const Observation* one) {
    return grouped_.roles().Of(one->stack).in_python;
  };
  if (search == Search::kGilHolder && std::ranges::any_of(found, in_python))
    std::erase_if(found, std::not_fn(in_python));
  return found;
}

std::vector<Hop> WaitChains::PartiesOf(const Observation& thread) {
  const auto kind_of = [&](const Observation& party) {
    return ProcessOf(party) == ProcessOf(thread) ? party_kind::kThread : party_kind::kProcess;
  };
  const Search search = SearchFor(thread);
  if (search == Search::kNone) {
    const Observation* party = thread.run->party ? by_thread_[Index(*thread.run->party)] : nullptr;
    const std::string_view wait = party != nullptr ? grouped_.roles().WaitOf(thread) : "";
    if (wait == wait_kind::kLock) return {{party, {party_kind::kLock}}};
    if (wait == wait_kind::kChild || wait == wait_kind::kPipe) return {{party, {kind_of(*party)}}};
    return {};
  }
  const Threads& candidates = Candidates(thread, search);
  if (candidates.empty()) return {};
  const Handoff* handoff = grouped_.roles().Of(thread.stack).waits_in;
  WaitLink link{.noun = search == Search::kWorkers ? handoff->noun : "",
                .guessed = search == Search::kOwnThreads || grouped_.is_partial() ||
                           (search == Search::kChildren && MayWrapChild(thread)) ||
                           (search == Search::kWorkers && handoff->is_guess),
                .is_inner = search == Search::kGpuWaiter ||
                            (search == Search::kWorkers && handoff->is_inner)};
  std::optional<Id> group;
  if (search == Search::kGilHolder) {
    link.guessed |= candidates.size() > 1;
  } else if (!link.is_inner && at_work_.at({grouped_.GroupOf(thread), thread.stack}).size() > 1) {
    const auto votes = votes_.find(thread.run);
    if (votes == votes_.end()) return {};
    group =
        std::ranges::max_element(votes->second, {}, [](auto& vote) { return vote.second; })->first;
    link.guessed = true;
  }
  std::vector<Hop> parties;
  const std::size_t first = kMostParties * Index(instant_);
  for (std::size_t i = 0; i < candidates.size() && parties.size() < kMostParties; ++i) {
    const Observation* party = candidates[(first + i) % candidates.size()];
    if (party == &thread || (group && grouped_.GroupOf(*party) != group)) continue;
    link.kind = kind_of(*party);
    if (search == Search::kGilHolder) link.noun = "the GIL";
    if (search == Search::kGilHolder || grouped_.roles().WaitOf(thread) == wait_kind::kLock)
      link.kind = search == Search::kWorkers ? link.kind : party_kind::kLock;
    parties.push_back({party, link});
  }
  return parties;
}

void WaitChains::Extend(std::vector<Hop>& path, double weight, const Visit& visit) {
  std::vector<Hop> parties;
  if (path.size() < kLongestChain && weight > kLeastWeight)
    parties = PartiesOf(*path.back().thread);
  std::erase_if(parties, [&](const Hop& party) {
    return std::ranges::count(path, party.thread, &Hop::thread) > 0;
  });
  if (parties.empty()) return visit(path, weight);
  for (const Hop& party : parties) {
    path.push_back(party);
    Extend(path, weight / static_cast<double>(parties.size()), visit);
    path.pop_back();
  }
}

void WaitChains::Follow(const Observation& thread, const Visit& visit) {
  const Hop first{&thread};
  const bool waits = IsAsleep(thread.state) || thread.state == state::kGilWait;
  if (empty_ || !waits || (!thread.run->party && SearchFor(thread) == Search::kNone))
    return visit({&first, 1}, 1);
  std::vector<Hop> path = {first};
  Extend(path, 1, visit);
}

void WaitChains::TallyGroup(Id group, Tally& tally, const Visit& visit) {
  const Visit count = [&](WaitPath path, double weight) {
    Doubts::OfSample doubt = Doubts::OfSample::Of(*path.front().thread->run);
    for (const Hop& hop : path.subspan(1))
      doubt.uncertain = std::max(doubt.uncertain, hop.thread->run->InDoubt());
    tally.BeginSample(path.front().thread->state, doubt, weight);
    visit(path, weight);
  };
  ForEachInstant(profile_, [&](const Instant& instant) {
    Enter(instant);
    double threads = 0;
    for (const Observation& thread : instant.threads) {
      if (grouped_.GroupOf(thread) != group) continue;
      ++threads;
      Follow(thread, count);
    }
    tally.EndTrial(threads);
    tally.EndPart(instant.ends);
  });
}

}  // namespace stackpoll
