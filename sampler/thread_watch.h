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
  enum class Activity { kBlocked, kRunning, kGone, kUnreadable };

  // Throws Error when we are out of file descriptors.
  ThreadWatch(const Process& process, pid_t tid, std::uint64_t serial);

  // After kBlocked, blocked_stack() is the stack that the thread is blocked with.
  Activity Look(const MemoryMap& map);

  // Makes the next look start afresh.
  void Forget() { blocked_run_count_.reset(); }

  const std::shared_ptr<const StackCopy>& blocked_stack() const { return blocked_stack_; }
  const ThreadIdentity& identity() const { return identity_; }

  // Threads name themselves after they start, so the name is read again now and then.
  void RefreshName(const Process& process, Time now);

 private:
  std::optional<std::uint64_t> ReadRunCount() const;

  ThreadIdentity identity_;
  UniqueFd syscall_;
  UniqueFd schedstat_;
  std::shared_ptr<const StackCopy> blocked_stack_;
  std::optional<std::uint64_t> blocked_run_count_;
  bool ran_since_naming_ = true;
  Time first_seen_ = Clock::now();
  Time next_naming_;
};

}  // namespace stackpoll
