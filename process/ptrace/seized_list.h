// The threads that this process's tracers have seized, in a form that a signal handler or another
// thread can read at any time.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <span>
#include <thread>

#include "base/wakeup.h"

namespace stackpoll {

struct SeizedEntry {
  static constexpr pid_t kFree = 0;
  static constexpr pid_t kReaped = -1;

  // Null if there are too many.
  static SeizedEntry* Claim(pid_t pid, pid_t tid);
  static std::span<SeizedEntry> All();

  // Does nothing once the entry has gone to another tracer.
  void Free();

  std::atomic<pid_t> tid = kFree;
  std::atomic<pid_t> pid = 0;
  std::atomic<pid_t> tracer = 0;
};

// Reaps the seized threads that have died, except leaders, which no exec waits for.
void ReapSeizedThreads();

// A thread in exec waits for all others to be gone, and those that we trace are not gone until we
// reap them. Meanwhile it holds a lock that PTRACE_SEIZE needs, and before Linux 5.7 most reads of
// /proc too. So the tracer may be blocked, and this reaps them from a second thread of its process.
class Reaper {
 public:
  Reaper();
  Reaper(const Reaper&) = delete;
  Reaper& operator=(const Reaper&) = delete;
  ~Reaper();

 private:
  void Run();

  std::atomic<bool> ending_ = false;
  Wakeup ended_;
  std::thread thread_;
};

}  // namespace stackpoll
