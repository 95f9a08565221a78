#pragma once

#include <atomic>
#include <thread>

#include "base/clock.h"
#include "base/wakeup.h"
#include "process/memory/address_space.h"

namespace stackpoll {

// Keeps a target's threads stopped, so that none of them queues GPU work, until it is destroyed or
// `limit` has passed. It leaves alone the threads that kernels may be waiting for, and those that
// are blocked in a call that a stop would disturb, for as long as they stay in it.
//
// Nothing else in this process may trace the target meanwhile.
class ThreadHold {
 public:
  // Returns once the threads have stopped, or at the limit.
  ThreadHold(const Process& process, AddressSpace& space, Duration limit);
  ThreadHold(const ThreadHold&) = delete;
  ThreadHold& operator=(const ThreadHold&) = delete;
  ~ThreadHold();

  bool holds() const { return holds_ && !nudged_; }

  // Lets the threads that were stopped inside the driver run for a moment, and stops them again.
  void Nudge() { nudged_ = true; }

  // When the last of them stopped.
  Time since() const { return since_; }

 private:
  void Run(const Process& process, AddressSpace& space, Time deadline);

  Wakeup began_;
  Wakeup released_;
  std::atomic<bool> holds_ = false;
  std::atomic<bool> nudged_ = false;
  std::atomic<Time> since_ = Clock::now();
  std::thread thread_;
};

}  // namespace stackpoll
