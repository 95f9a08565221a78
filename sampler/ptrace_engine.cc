#include "sampler/ptrace_engine.h"

#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"

namespace stackpoll {
namespace {

UniqueFd OpenChildSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  UniqueFd fd{signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};
  if (!fd) throw Error("cannot create a signalfd: " + ErrnoText(), "raise `ulimit -n`");
  return fd;
}

// The files of a thread that is exiting belong to root, and are refused like a secretive target's.
bool HasMemory(const Process& process, pid_t tid) {
  return !StatusField(process.ReadThreadFile(tid, "status"), "VmSize").empty();
}

}  // namespace

PtraceEngine::PtraceEngine(const Process& process, const AddressSpace& space)
    : process_(process), space_(space), child_signals_(OpenChildSignals()) {}

void PtraceEngine::Begin(Time now) {
  ReleaseStoppedThreads();
  OpenSnapshot& open = open_.emplace_back();
  open.snapshot.time = now;
  const std::shared_ptr<const MemoryMap> map = space_.current();
  // Known threads come first, so that the time to list the rest does not delay them.
  for (auto watch = watches_.begin(); watch != watches_.end();) {
    watch = Observe(watch->second, open, *map) ? std::next(watch) : watches_.erase(watch);
    ReleaseStoppedThreads();
  }
  ObserveNewThreads(open, *map);
}

void PtraceEngine::ObserveNewThreads(OpenSnapshot& open, const MemoryMap& map) {
  if (process_.ThreadCount() == watches_.size()) return;
  for (const pid_t tid : process_.ListThreads()) {
    if (watches_.contains(tid)) continue;
    const auto watch = watches_.try_emplace(tid, process_, tid, next_serial_++).first;
    if (!Observe(watch->second, open, map)) watches_.erase(watch);
    ReleaseStoppedThreads();
  }
}

bool PtraceEngine::Observe(ThreadWatch& watch, OpenSnapshot& open, const MemoryMap& map) {
  using Activity = ThreadWatch::Activity;
  const pid_t tid = watch.identity().tid;
  watch.RefreshName(process_, open.snapshot.time);
  const Activity activity = watch.Look(map);
  auto stop = std::ranges::find(stops_, tid, [](const Stop& s) { return s.thread.tid(); });

  lost_access_ |= activity == Activity::kUnreadable && HasMemory(process_, tid);
  if (activity == Activity::kGone || activity == Activity::kUnreadable) {
    // A leader that exits ahead of its threads is not reported to its tracer until they follow.
    if (stop != stops_.end()) Settle(*stop, std::nullopt);
    return false;
  }
  if (stop != stops_.end() && stop->thread.Poll() == SeizedThread::Status::kStopped) {
    // What /proc showed is our own stop, whose result this instant shares.
  } else if (activity == Activity::kReleased) {
    open.snapshot.threads.push_back({watch.identity(), false, watch.stack()});
    return true;
  } else if (activity == Activity::kBlocked) {
    const ThreadSnapshot blocked{watch.identity(), true, watch.stack()};
    open.snapshot.threads.push_back(blocked);
    // It went into an uninterruptible sleep before our stop landed, and may stay there for long.
    if (stop != stops_.end()) Settle(*stop, ThreadSnapshot{blocked.thread, false, blocked.stack});
    return true;
  } else if (stop == stops_.end()) {
    std::optional<SeizedThread> seized = SeizedThread::Interrupt(process_.pid(), tid);
    if (!seized) {
      const Activity second_look = watch.Look(map);
      if (second_look == Activity::kGone || second_look == Activity::kUnreadable) return false;
      open.snapshot.threads.push_back({watch.identity(), false, nullptr});
      return true;
    }
    stop = stops_.insert(stops_.end(), Stop{std::move(*seized), watch.identity(), {}});
  }
  stop->waiting.push_back(&open);
  ++open.awaited;
  return true;
}

void PtraceEngine::Advance() {
  signalfd_siginfo ignored{};
  while (read(fd(), &ignored, sizeof ignored) > 0) {
  }
  ReleaseStoppedThreads();
}

void PtraceEngine::ReleaseStoppedThreads() {
  using Status = SeizedThread::Status;
  for (auto stop = stops_.begin(); stop != stops_.end();) {
    const Status status = stop->thread.Poll();
    if (status == Status::kRunning) {
      ++stop;
      continue;
    }
    if (status == Status::kStopped) {
      const Registers registers = Registers::FromPtrace(stop->thread.registers());
      auto copy =
          std::make_shared<StackCopy>(CopyStack(stop->thread.tid(), registers, *space_.current()));
      const auto watch = watches_.find(stop->thread.tid());
      if (watch != watches_.end()) watch->second.NoteStop(copy);
      Settle(*stop, ThreadSnapshot{stop->identity, false, std::move(copy)});
    } else {
      Settle(*stop, std::nullopt);
    }
    stop = stops_.erase(stop);
  }
}

void PtraceEngine::Settle(Stop& stop, const std::optional<ThreadSnapshot>& result) {
  for (OpenSnapshot* open : stop.waiting) {
    if (result) open->snapshot.threads.push_back(*result);
    --open->awaited;
  }
  stop.waiting.clear();
}

std::optional<Snapshot> PtraceEngine::TakeFinished() {
  if (open_.empty() || open_.front().awaited != 0) return std::nullopt;
  Snapshot snapshot = std::move(open_.front().snapshot);
  open_.pop_front();
  return snapshot;
}

void PtraceEngine::Abandon() {
  for (Stop& stop : stops_) Settle(stop, ThreadSnapshot{stop.identity, false, nullptr});
}

}  // namespace stackpoll
