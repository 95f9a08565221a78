#include "sampler/engine.h"

#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/signal_fd.h"
#include "base/signal_set.h"
#include "process/permission.h"
#include "sampler/timer_cost.h"

namespace stackpoll {
namespace {

using namespace std::chrono_literals;

// Further behind than this, the rate is more than we can serve.
constexpr Duration kMostBacklog = 250ms;

// For the dormant threads at one instant: a part of the gap to the next, within these limits.
constexpr int kGapsPerDormantBudget = 4;
constexpr Duration kLongestDormantBudget = 2ms;
constexpr std::size_t kFewestDormantPolls = 32;

constexpr Duration kCalmBeforeBatches = 2s;

}  // namespace

Engine::Engine(EngineChoice choice, Job& job, double rate_hz)
    : job_(job),
      setting_{.gap = FromSeconds(1 / rate_hz),
               .timer_cost = MeasureTimerCost(),
               .may_stop = choice != EngineChoice::kPerf},
      child_signals_(OpenSignalFd(SignalSet({SIGCHLD}))) {
  try {
    if (choice != EngineChoice::kPtrace) kept_open_ = OpenIdleEvent(job.roots().front()->process);
  } catch (const Error& error) {
    if (choice == EngineChoice::kPerf)
      throw Error(error.what(), error.remedy() + ", or use --engine ptrace");
  }
  setting_.has_perf = kept_open_.has_value();
  if (!setting_.has_perf) CheckPtraceCall();
}

// Returns false if the thread is gone, and has been forgotten.
template <typename Visit>
bool Engine::VisitOne(const Entry& entry, const Visit& visit) {
  ThreadTracker& thread = *entry.thread;
  const bool alive = visit(thread);
  if (alive) {
    // After the poll, which this would otherwise delay.
    thread.watch().RefreshName(Clock::now());
    if (thread.capturing() && std::ranges::count(capturing_, &thread) == 0)
      capturing_.push_back(&thread);
    entry.member->has_run |=
        thread.has_stream() || !thread.watch().is_asleep() || !thread.watch().unchanged();
  } else {
    // A leader that exits ahead of its threads is not reported to its tracer until they follow.
    if (auto stop = thread.Retire()) stops_of_gone_threads_.push_back(std::move(stop));
    std::erase(capturing_, &thread);
    gone_.push_back(thread.watch().identity().serial);
    if (thread.watch().named_in_python())
      entry.member->python_name = thread.watch().identity().name;
    entry.member->has_run = true;
    entry.member->dead.insert(thread.watch().identity().tid);
    entry.member->threads.erase(pid_t{thread.watch().identity().tid});
  }
  CollectCaptures();
  return alive;
}

template <typename Visit>
void Engine::AddThread(Member& member, pid_t tid, const Visit& visit) {
  const auto added =
      member.threads.try_emplace(tid, member.target, tid, next_serial_++, setting_, has_listed_);
  const Entry entry{&member, &added.first->second};
  ThreadWatch& watch = entry.thread->watch();
  watch.RefreshName(Clock::now());
  ThreadIdentity identity = watch.identity();
  if (identity.name.empty()) identity.name = member.newest_name;
  member.newest_name = identity.name;
  if (!member.python_name.empty()) identity.name = member.python_name;
  const bool is_new = has_listed_ && !member.dead.contains(tid);
  if (VisitOne(entry, visit)) {
    active_.push_back(entry);
    if (has_listed_) last_new_thread_ = Clock::now();
  } else if (is_new && !member.target->lost_access && !member.target->process.IsIoWorker(tid)) {
    // It takes us some time to get to a new thread. As many are found too late as that hides of
    // the start of their lives.
    found_too_late_.push_back({.thread = std::move(identity), .stack = {.doubt = Doubt::kGuessed}});
  }
}

// Visits the active threads, and then perhaps the new ones.
template <typename Visit>
void Engine::Sweep(const Visit& visit, bool with_new) {
  CollectCaptures();
  AddNewMembers();
  for (auto& [serial, member] : members_) {
    if (member.has_run || member.ran_lately) member.target->space.CheckUnloadedCode();
  }
  // Known threads come first, so that the time to list the rest does not delay them.
  std::erase_if(active_, [&](const Entry& entry) { return !VisitOne(entry, visit); });
  if (!with_new) return;
  for (auto& [serial, member] : members_) {
    member.ran_lately = std::exchange(member.has_run, false);
    const Process& process = member.target->process;
    if (!member.ran_lately || process.ThreadCount() == member.threads.size()) continue;
    const std::vector<pid_t> listed = process.ListThreads();
    for (const pid_t tid : listed) {
      if (!member.threads.contains(tid)) AddThread(member, tid, visit);
    }
    std::erase_if(member.dead, [&](pid_t tid) { return std::ranges::count(listed, tid) == 0; });
  }
  has_listed_ = true;
  ForgetEmptyMembers();
}

void Engine::AddNewMembers() {
  // This can take a millisecond, and no thread must be held for that.
  job_.AddNewChildren();
  for (TargetPtr& target : job_.Targets(next_member_)) {
    next_member_ = target->serial + 1;
    members_[target->serial].target = std::move(target);
  }
}

void Engine::ForgetEmptyMembers() {
  for (auto entry = members_.begin(); entry != members_.end();) {
    Member& member = entry->second;
    member.has_run |= member.threads.empty();
    const bool pruned =
        (member.threads.empty() || member.target->lost_access) && job_.Prune(member.target);
    const bool gone = pruned && member.threads.empty();
    entry = gone ? members_.erase(entry) : std::next(entry);
  }
}

// The first time, this can take some milliseconds.
void Engine::PrepareForStops() {
  if (!setting_.may_stop || std::exchange(prepared_for_stops_, true)) return;
  Sweep([](ThreadTracker& /*thread*/) { return true; });
  std::vector<ThreadWatch*> watches;
  watches.reserve(active_.size());
  for (const Entry& entry : active_) watches.push_back(&entry.thread->watch());
  PollUntilStateIsKnown(std::move(watches));
}

bool Engine::Begin(Time due, Duration queued, bool in_batch) {
  Timing timing{.number = instants_, .now = Clock::now(), .queued = queued};
  const bool late = timing.now - due > kMaxLateness;
  if (timing.now - due > kMostBacklog || (late && due < retry_from_)) return false;
  // Threads that have come and gone since the instant are in no record.
  if (late && setting_.streams.last_fork > last_on_time_) return false;
  if (!late) last_on_time_ = timing.now;
  timing.overdue = late && timing.now - due > 2 * setting_.gap;
  usually_queued_ += (std::min(queued, kMostBacklog) - usually_queued_) / 32;
  timing.usually_queued = usually_queued_;
  PrepareForStops();

  ++instants_;
  Snapshot& snapshot = open_.emplace_back(Snapshot{.time = setting_.has_perf ? due : Clock::now()});
  const auto observe = [&](ThreadTracker& thread) { return thread.Observe(snapshot, timing); };
  found_too_late_.clear();
  // A thread that is new now may not have been there at the instant.
  Sweep(observe, !(in_batch && late));
  std::ranges::move(found_too_late_, std::back_inserter(snapshot.threads));
  // A sweep must reduce the backlog, or every instant from now on is late.
  if (late) retry_from_ = due + 2 * (Clock::now() - timing.now);
  PollDormant(snapshot, timing);
  std::erase_if(active_, [&](const Entry& entry) {
    entry.thread->ReviewStream(timing.now);
    if (!entry.thread->IsDormant(timing.now)) return false;
    dormant_.push_back(entry);
    return true;
  });
  for (const auto& [serial, member] : members_) {
    if (has_streams() && (member.ran_lately || member.has_run))
      member.target->space.NoteMmapRecordsUntil(due);
  }
  snapshot.gone = std::exchange(gone_, {});
  return true;
}

// One that is not polled stays as it was. If it has run meanwhile, its account shows that later.
void Engine::PollDormant(Snapshot& snapshot, const Timing& timing) {
  const Time limit =
      timing.now + std::min(setting_.gap / kGapsPerDormantBudget, kLongestDormantBudget);
  const std::size_t count = dormant_.size();
  std::size_t polled = 0;
  for (;
       polled < count && !timing.overdue && (polled < kFewestDormantPolls || Clock::now() < limit);
       ++polled) {
    const Entry entry = dormant_.front();
    dormant_.pop_front();
    if (!VisitOne(entry, [&](ThreadTracker& thread) { return thread.Observe(snapshot, timing); }))
      continue;
    if (entry.thread->IsDormant(timing.now)) {
      dormant_.push_back(entry);
    } else {
      active_.push_back(entry);
    }
  }
  snapshot.has_staying |= polled < count;
}

void Engine::BeginInspection() {
  PrepareForStops();
  active_.insert(active_.end(), dormant_.begin(), dormant_.end());
  dormant_.clear();
  for (auto& [serial, member] : members_) member.has_run = true;
  Snapshot& snapshot = open_.emplace_back(Snapshot{.time = Clock::now()});
  Sweep([&](ThreadTracker& thread) { return thread.Inspect(snapshot); });
}

void Engine::CollectCaptures() {
  std::erase_if(capturing_, [](ThreadTracker* thread) {
    thread->Collect();
    return !thread->capturing();
  });
  stops_of_gone_threads_.remove_if(
      [](const auto& stop) { return stop->Poll() != Capture::Status::kWaiting; });
}

Time Engine::deadline() const {
  Time deadline = Time::max();
  for (const Entry& entry : active_) deadline = std::min(deadline, entry.thread->deadline());
  return deadline;
}

void Engine::Advance(Time horizon) {
  setting_.wakers.Clear();
  signalfd_siginfo ignored{};
  while (read(child_signals_.get(), &ignored, sizeof ignored) > 0) {
  }
  CollectCaptures();
  horizon = std::min(horizon, Clock::now());
  for (const Entry& entry : active_) entry.thread->AdvanceStream(horizon);
}

std::optional<Snapshot> Engine::TakeFinished() {
  if (open_.empty() || open_.front().awaited > 0) return std::nullopt;
  Snapshot snapshot = std::move(open_.front());
  open_.pop_front();
  return snapshot;
}

void Engine::Rest() {
  for (const Entry& entry : active_) entry.thread->Rest();
  for (const Entry& entry : dormant_) entry.thread->Rest();
}

void Engine::Recall() {
  for (ThreadTracker* thread : capturing_) thread->Recall();
}

bool Engine::holds_threads() const {
  return !stops_of_gone_threads_.empty() ||
         std::ranges::any_of(capturing_, &ThreadTracker::holds_thread);
}

bool Engine::reads_python() const {
  return std::ranges::any_of(
      active_, [](const Entry& one) { return one.thread->watch().hints()->runs_python.load(); });
}

bool Engine::CanBatch(Time now) const {
  return has_streams() && capturing_.empty() && dormant_.size() <= kFewestDormantPolls &&
         now - std::max(last_new_thread_, setting_.streams.last_fork) > kCalmBeforeBatches &&
         std::ranges::all_of(active_, [now](const Entry& one) { return one.thread->CanWait(now); });
}

void Engine::Abandon() {
  for (const Entry& entry : active_) entry.thread->Abandon();
}

}  // namespace stackpoll
