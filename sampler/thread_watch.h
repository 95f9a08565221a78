#pragma once

#include <memory>
#include <optional>

#include "base/clock.h"
#include "base/unique_fd.h"
#include "sampler/engine.h"
#include "sampler/process.h"
#include "sampler/procfs.h"

namespace stackpoll {

// Observes one thread through /proc, which never wakes or stops it.
class ThreadWatch {
 public:
  enum class Activity {
    kBlocked,
    kReleased,  // It has not got back onto a core since we stopped it.
    kRunning,
    kGone,
    kUnreadable,
  };

  // Throws Error when we are out of file descriptors.
  ThreadWatch(const Process& process, pid_t tid, std::uint64_t serial);

  // After kBlocked and kReleased, stack() is the thread's stack.
  Activity Look(const MemoryMap& map);

  // Call while the thread is in a stop of ours, which /proc shows as blocked until it runs again.
  void NoteStop(std::shared_ptr<const StackCopy> stack);

  const std::shared_ptr<const StackCopy>& stack() const { return stack_; }
  const ThreadIdentity& identity() const { return identity_; }

  // Threads name themselves after they start, so the name is read again now and then.
  void RefreshName(const Process& process, Time now);

 private:
  std::optional<std::uint64_t> ReadRunCount() const;

  ThreadIdentity identity_;
  UniqueFd syscall_;
  bool refused_;
  UniqueFd schedstat_;
  // These two hold for as long as the thread's run count is this.
  std::optional<std::uint64_t> still_at_;
  std::shared_ptr<const StackCopy> stack_;
  Activity activity_ = Activity::kBlocked;
  bool ran_since_naming_ = true;
  Time first_seen_ = Clock::now();
  Time next_naming_;
};

}  // namespace stackpoll
