#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>

#include "analysis/grouped_profile.h"

namespace stackpoll {

// A thread, and how the one before it in a chain waits for it.
struct Hop {
  const Observation* thread = nullptr;
  WaitLink link;
};
using WaitPath = std::span<const Hop>;  // From the waiter on.

// Follows waits to the threads that are to end them. docs/design/waits.md has the rules.
class WaitChains {
 public:
  explicit WaitChains(const GroupedProfile& grouped);

  // Whether no wait leads anywhere.
  bool empty() const { return empty_; }

  // Call for each instant, before Follow().
  void Enter(const Instant& instant);

  // Visits each path from a thread of that instant to one whose wait, if any, leads no further. A
  // wait for several threads is shared among them, so the weights add up to 1.
  using Visit = std::function<void(WaitPath path, double weight)>;
  void Follow(const Observation& thread, const Visit& visit);

  // Does that for each of a group's samples, and ends a trial of `tally` after each instant.
  void TallyGroup(Id group, Tally& tally, const Visit& visit);

 private:
  // The kinds of wait whose other party a profile does not name.
  enum class Search { kNone, kWorkers, kChildren, kOwnThreads, kGilHolder, kGpuWaiter };
  using Threads = std::vector<const Observation*>;

  void GatherEvidence();
  void Weigh(const Observation& thread, Search search, const Threads& candidates);
  bool MayWrapChild(const Observation& thread) const;
  Search SearchFor(const Observation& thread) const;
  const Threads& Candidates(const Observation& thread, Search search);
  bool IsCandidate(const Observation& other, Search search, const Handoff* handoff) const;
  std::vector<Hop> PartiesOf(const Observation& thread);
  void Extend(std::vector<Hop>& path, double weight, const Visit& visit);
  Id ProcessOf(const Observation& thread) const;

  const GroupedProfile& grouped_;
  const Dataset& profile_;
  const bool tasks_wait_elsewhere_;
  bool empty_ = true;
  std::vector<Id> last_instant_;  // By thread.
  // The groups that were ever at work during a group's wait with one stack.
  std::map<std::pair<Id, Id>, std::set<Id>> at_work_;
  // Where those are several: the instants at which one wait seemed to be for each.
  std::unordered_map<const SampleRow*, std::map<Id, int>> votes_;

  // Of the instant that was entered last.
  struct Family {
    Threads threads;
    Threads children;  // Their main threads.
  };
  Id instant_ = 0;
  std::span<const Observation> present_;
  std::map<Id, Family> by_process_;  // Empty until it is needed.
  std::vector<const Observation*> by_thread_;
  std::vector<Id> listed_;  // Those of them that are not null.
  std::map<std::tuple<Search, Id, const Handoff*>, Threads> candidates_;
};

}  // namespace stackpoll
