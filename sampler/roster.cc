#include "sampler/roster.h"

#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/signal_set.h"
#include "sampler/stop_capture.h"

namespace stackpoll {
namespace {

using Activity = ThreadWatch::Activity;

constexpr Duration kLongestWait = std::chrono::seconds(2);

UniqueFd OpenChildSignals() {
  const sigset_t signals = SignalSet({SIGCHLD});
  UniqueFd fd{signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};
  if (!fd) throw Error("cannot create a signalfd: " + ErrnoText(), "raise `ulimit -n`");
  return fd;
}

bool IsOutOfReach(Activity activity) {
  return activity == Activity::kGone || activity == Activity::kUnreadable;
}

}  // namespace

Roster::Roster(const Process& process, AddressSpace& space)
    : process_(process), space_(space), child_signals_(OpenChildSignals()) {}

void Roster::ForEachThread(const std::function<bool(ThreadWatch&)>& visit) {
  space_.CheckContestedCode();
  map_ = space_.current();
  Collect();
  const auto survives = [&](ThreadWatch& watch) {
    const bool alive = visit(watch);
    // After the look, which this would otherwise delay.
    if (alive) watch.RefreshName(Clock::now());
    Collect();
    return alive;
  };
  // Known threads come first, so that the time to list the rest does not delay them.
  for (auto watch = watches_.begin(); watch != watches_.end();) {
    watch = survives(watch->second) ? std::next(watch) : watches_.erase(watch);
  }
  if (process_.ThreadCount() == watches_.size()) return;
  for (const pid_t tid : process_.ListThreads()) {
    if (watches_.contains(tid)) continue;
    const auto watch = watches_.try_emplace(tid, process_, tid, next_serial_++).first;
    watch->second.RefreshName(Clock::now());
    if (!survives(watch->second)) watches_.erase(watch);
  }
}

bool Roster::Look(ThreadWatch& watch, const OpenSnapshot& open, const Means& means) {
  const Activity activity = watch.Look(*map_);
  if (IsOutOfReach(activity)) {
    // The files of a thread that is exiting belong to root, and are refused like a secretive one's.
    lost_access_ |= activity == Activity::kUnreadable && process_.HasMemory(watch.identity().tid);
    // A leader that exits ahead of its threads is not reported to its tracer until they follow.
    Collect();
    if (Pending* pending = PendingOf(watch)) pending->Settle(std::nullopt);
    return false;
  }
  const bool running = activity == Activity::kRunning;
  if (running || watch.still_since() > open->time) open->looked_at = Clock::now();

  if (Pending* pending = PendingOf(watch)) {
    // If the capture is ready, what /proc showed may be our own stop.
    if (running || pending->woke_it || pending->capture->Poll() == Capture::Status::kReady) {
      pending->waiting.push_back(open);
      return true;
    }
    // It went into an uninterruptible sleep before our stop landed, and may stay there for long.
    pending->Settle(
        ThreadSnapshot{.thread = watch.identity(), .stack = watch.stack(), .presumed = true});
  } else if (running) {
    return LookAtRunning(watch, open, means);
  } else if (activity == Activity::kBlocked && means.may_stop && watch.WantsStop() &&
             Await(StartStop(process_, watch, true, cut_transfers_), watch, open)) {
    pending_.back().woke_it = true;
    return true;
  }
  open->threads.push_back({watch.identity(), activity == Activity::kBlocked, watch.stack()});
  return true;
}

Roster::Pending* Roster::PendingOf(const ThreadWatch& watch) {
  const auto pending = std::ranges::find(pending_, watch.identity().serial,
                                         [](const Pending& p) { return p.identity.serial; });
  return pending != pending_.end() ? &*pending : nullptr;
}

bool Roster::LookAtRunning(ThreadWatch& watch, const OpenSnapshot& open, const Means& means) {
  using Verdict = TransferGuard::Verdict;
  if (means.without_stop && Await(means.without_stop(watch), watch, open)) return true;
  if (means.may_stop) {
    const Verdict verdict = watch.transfers().Judge(watch.runs_at_look());
    if (verdict != Verdict::kOutside) {
      open->threads.push_back({.thread = watch.identity(),
                               .stack = watch.transfers().stack(),
                               .presumed = verdict == Verdict::kPresumablyInside});
      return true;
    }
    if (Await(StartStop(process_, watch, false, cut_transfers_), watch, open)) return true;
  }
  if (IsOutOfReach(watch.Look(*map_))) return false;
  if (process_.HasMemory(watch.identity().tid)) {
    open->threads.push_back({watch.identity(), false, nullptr});
  }
  return true;
}

bool Roster::Await(std::unique_ptr<Capture> capture, const ThreadWatch& watch,
                   const OpenSnapshot& open) {
  if (!capture) return false;
  pending_.push_back({std::move(capture), watch.identity(), {open}});
  return true;
}

void Roster::Advance() {
  signalfd_siginfo ignored{};
  while (read(fd(), &ignored, sizeof ignored) > 0) {
  }
  Collect();
}

void Roster::Collect() {
  pending_.remove_if([this](Pending& pending) {
    const Capture::Status status = pending.capture->Poll();
    const auto watch = watches_.find(pending.identity.tid);
    const bool watched =
        watch != watches_.end() && watch->second.identity().serial == pending.identity.serial;
    if (status == Capture::Status::kWaiting && (watched || pending.capture->stops_thread())) {
      // A thread that is starved of a core must not keep everything else from being saved.
      if (!pending.waiting.empty() && Clock::now() - pending.waiting.front()->time > kLongestWait) {
        pending.Settle(ThreadSnapshot{pending.identity});
      }
      return false;
    }
    pending.Settle(status == Capture::Status::kReady && watched
                       ? pending.capture->Take(watch->second, *map_)
                       : std::nullopt);
    pending.capture.reset();
    return true;
  });
}

void Roster::Pending::Settle(const std::optional<ThreadSnapshot>& result) {
  for (const OpenSnapshot& open : waiting) {
    if (result) open->threads.push_back(*result);
  }
  waiting.clear();
}

std::optional<Snapshot> Roster::TakeFinished() {
  if (open_.empty() || open_.front().use_count() > 1) return std::nullopt;
  Snapshot snapshot = std::move(*open_.front());
  open_.pop_front();
  return snapshot;
}

void Roster::Abandon() {
  for (Pending& pending : pending_) pending.Settle(ThreadSnapshot{pending.identity});
}

bool Roster::holds_threads() const {
  return std::ranges::any_of(pending_, [](const Pending& p) { return p.capture->stops_thread(); });
}

}  // namespace stackpoll
