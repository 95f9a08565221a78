#include "sampler/thread_table.h"

#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

#include "base/signal_fd.h"
#include "base/signal_set.h"
#include "sampler/ptrace/stop_capture.h"

namespace stackpoll {
namespace {

using Activity = ThreadWatch::Activity;

constexpr Duration kLongestWait = std::chrono::seconds(2);

bool MayStop(const ThreadWatch& watch, const ThreadTable::CapturePolicy& policy) {
  return policy.may_stop && Clock::now() >= watch.target().may_stop_from;
}

bool IsOutOfReach(Activity activity) {
  return activity == Activity::kGone || activity == Activity::kUnreadable;
}

}  // namespace

ThreadTable::ThreadTable(Job& job)
    : job_(job), child_signals_(OpenSignalFd(SignalSet({SIGCHLD}))) {}

void ThreadTable::ForEachThread(const std::function<bool(ThreadWatch&)>& visit) {
  Collect();
  // First, since this can take a millisecond, and no thread must be held for that.
  job_.AddNewChildren();
  for (TargetPtr& target : job_.Targets(next_member_)) {
    next_member_ = target->serial + 1;
    members_[target->serial].target = std::move(target);
  }
  for (const auto& [serial, member] : members_) member.target->space.CheckUnloadedCode();
  const auto survives = [&](ThreadWatch& watch) {
    const bool alive = visit(watch);
    // After the poll, which this would otherwise delay.
    if (alive) watch.RefreshName(Clock::now());
    Collect();
    return alive;
  };
  // Known threads come first, so that the time to list the rest does not delay them.
  for (auto& [serial, member] : members_) {
    for (auto watch = member.watches.begin(); watch != member.watches.end();) {
      watch = survives(watch->second) ? std::next(watch) : member.watches.erase(watch);
    }
  }
  std::erase_if(members_, [](const auto& entry) {
    const Member& member = entry.second;
    return member.watches.empty() && (member.target->exited || member.target->lost_access);
  });
  for (auto& [serial, member] : members_) {
    const Process& process = member.target->process;
    if (process.ThreadCount() == member.watches.size()) continue;
    for (const pid_t tid : process.ListThreads()) {
      if (member.watches.contains(tid)) continue;
      const auto watch = member.watches.try_emplace(tid, member.target, tid, next_serial_++).first;
      watch->second.RefreshName(Clock::now());
      if (!survives(watch->second)) member.watches.erase(watch);
    }
  }
}

void ThreadTable::PrepareForStops() {
  if (std::exchange(prepared_for_stops_, true)) return;
  ForEachThread([](ThreadWatch& /*watch*/) { return true; });
  PollUntilStateIsKnown(KnownThreads());
}

std::vector<ThreadWatch*> ThreadTable::KnownThreads() {
  std::vector<ThreadWatch*> threads;
  for (auto& [serial, member] : members_) {
    for (auto& [tid, watch] : member.watches) threads.push_back(&watch);
  }
  return threads;
}

bool ThreadTable::KnowsAll() {
  job_.AddNewChildren();
  return KnowsAllProcesses() && std::ranges::all_of(members_, [](const auto& entry) {
           return entry.second.target->process.ThreadCount() == entry.second.watches.size();
         });
}

void ThreadTable::NoteMmapRecordsUntil(Time time) const {
  for (const auto& [serial, member] : members_) member.target->space.NoteMmapRecordsUntil(time);
}

ThreadWatch* ThreadTable::WatchOf(const ThreadIdentity& thread) {
  const auto member = members_.find(thread.target->serial);
  if (member == members_.end()) return nullptr;
  const auto watch = member->second.watches.find(thread.tid);
  const bool same =
      watch != member->second.watches.end() && watch->second.identity().serial == thread.serial;
  return same ? &watch->second : nullptr;
}

bool ThreadTable::CaptureThread(ThreadWatch& watch, const OpenSnapshot& open,
                                const CapturePolicy& policy) {
  const Activity activity = watch.Poll();
  if (IsOutOfReach(activity)) {
    // The files of a thread that is exiting belong to root, and are refused like a non-dumpable
    // one's.
    if (activity == Activity::kUnreadable &&
        watch.target().process.HasMemory(watch.identity().tid)) {
      watch.target().lost_access = true;
    }
    // A leader that exits ahead of its threads is not reported to its tracer until they follow.
    Collect();
    if (Pending* pending = PendingOf(watch)) pending->Settle(std::nullopt);
    return false;
  }
  const bool running = activity == Activity::kRunning;
  if (running || watch.still_since() > open->time) open->polled_at = Clock::now();

  if (Pending* pending = PendingOf(watch)) {
    if (pending->in_call) {
      const bool blocked =
          activity == Activity::kBlocked && pending->capture->Poll() == Capture::Status::kWaiting;
      open->threads.push_back({watch.identity(), blocked, pending->in_call});
      return true;
    }
    // If the capture is ready, what /proc showed may be our own stop.
    if (running || pending->woke_it || pending->capture->Poll() == Capture::Status::kReady) {
      pending->waiting.push_back(open);
      return true;
    }
    NoteAsleep(watch, watch.stack(), Clock::now());
  } else if (running) {
    return CaptureRunning(watch, open, policy);
  } else if (activity == Activity::kBlocked && MayStop(watch, policy) && watch.WantsStop() &&
             Await(StartStop(watch, true), watch, open)) {
    pending_.back().woke_it = true;
    return true;
  }
  open->threads.push_back({watch.identity(), activity == Activity::kBlocked, watch.stack()});
  return true;
}

void ThreadTable::NoteAsleep(const ThreadWatch& watch, std::shared_ptr<const StackCopy> stack,
                             Time time) {
  Pending* pending = PendingOf(watch);
  if (pending == nullptr || pending->capture->Poll() != Capture::Status::kWaiting) return;
  // An unscheduled snapshot must never get a stack from before it was asked for.
  if (std::ranges::any_of(pending->waiting,
                          [time](const OpenSnapshot& open) { return open->time > time; }))
    return;
  pending->Settle(
      ThreadSnapshot{.thread = watch.identity(), .stack = std::move(stack), .uncertain = true});
  if (pending->capture->stops_thread()) return;
  pending_.remove_if([pending](const Pending& other) { return &other == pending; });
}

ThreadTable::Pending* ThreadTable::PendingOf(const ThreadWatch& watch) {
  const auto pending = std::ranges::find(pending_, watch.identity().serial,
                                         [](const Pending& p) { return p.identity.serial; });
  return pending != pending_.end() ? &*pending : nullptr;
}

bool ThreadTable::CaptureRunning(ThreadWatch& watch, const OpenSnapshot& open,
                                 const CapturePolicy& policy) {
  if (policy.without_stop && Await(policy.without_stop(watch), watch, open)) return true;
  if (MayStop(watch, policy)) {
    if (std::optional<ThreadSnapshot> stand_in = watch.StandInForStop()) {
      open->threads.push_back(std::move(*stand_in));
      return true;
    }
    if (Await(StartStop(watch, false), watch, open)) return true;
  }
  if (IsOutOfReach(watch.Poll())) {
    open->lost_thread = true;
    return false;
  }
  if (watch.target().process.HasMemory(watch.identity().tid)) {
    open->threads.push_back({watch.identity(), false, nullptr});
  }
  return true;
}

bool ThreadTable::Await(std::unique_ptr<Capture> capture, const ThreadWatch& watch,
                        const OpenSnapshot& open) {
  if (!capture) return false;
  pending_.push_back({std::move(capture), watch.identity(), {open}});
  return true;
}

void ThreadTable::Advance() {
  signalfd_siginfo ignored{};
  while (read(fd(), &ignored, sizeof ignored) > 0) {
  }
  Collect();
}

void ThreadTable::Collect() {
  pending_.remove_if([this](Pending& pending) {
    const Capture::Status status = pending.capture->Poll();
    ThreadWatch* watch = WatchOf(pending.identity);
    const bool watched = watch != nullptr;
    if (status == Capture::Status::kWaiting && (watched || pending.capture->stops_thread())) {
      // A thread that is starved of a core must not keep everything else from being saved.
      if (!pending.waiting.empty() && Clock::now() - pending.waiting.front()->time > kLongestWait) {
        pending.Settle(ThreadSnapshot{pending.identity});
      }
      return false;
    }
    std::optional<ThreadSnapshot> taken;
    if (status == Capture::Status::kReady && watched)
      taken = pending.capture->Take(*watch, *watch->target().space.current());
    pending.Settle(taken);
    if (taken && pending.capture->FollowCall()) {
      pending.in_call = taken->stack;
      return false;
    }
    pending.capture.reset();
    return true;
  });
}

void ThreadTable::Pending::Settle(const std::optional<ThreadSnapshot>& result) {
  // At any later instant, it was already on its way out.
  if (!result && !waiting.empty() && !identity.target->process.HasMemory(identity.tid))
    waiting.front()->lost_thread = true;
  for (const OpenSnapshot& open : waiting) {
    if (result) open->threads.push_back(*result);
  }
  waiting.clear();
}

std::optional<Snapshot> ThreadTable::TakeFinished() {
  if (open_.empty() || open_.front().use_count() > 1) return std::nullopt;
  Snapshot snapshot = std::move(*open_.front());
  open_.pop_front();
  return snapshot;
}

void ThreadTable::Abandon() {
  for (Pending& pending : pending_) pending.Settle(ThreadSnapshot{pending.identity});
}

void ThreadTable::WithdrawProbes() {
  Collect();
  pending_.remove_if([](Pending& pending) {
    if (pending.capture->stops_thread()) return false;
    pending.Settle(ThreadSnapshot{.thread = pending.identity, .uncertain = true});
    return true;
  });
}

void ThreadTable::Recall() {
  for (Pending& pending : pending_) {
    if (pending.in_call && !std::exchange(pending.recalled, true)) pending.capture->Recall();
  }
}

bool ThreadTable::probing() const {
  return std::ranges::any_of(pending_, [](const Pending& p) { return !p.capture->stops_thread(); });
}

bool ThreadTable::holds_threads() const {
  return std::ranges::any_of(pending_, [](const Pending& p) {
    return p.capture->stops_thread() && (!p.in_call || p.recalled);
  });
}

}  // namespace stackpoll
