#pragma once

#include <optional>

#include "sampler/thread/thread_watch.h"

namespace stackpoll {

struct Captured {
  std::shared_ptr<const StackCopy> stack;
  bool waking = false;  // It had been woken in a call, and had not yet got a core to leave it on.
  // It was on a core, and stopped at once on its way out of a system call.
  bool at_quick_call = false;
  bool was_on_core = true;
  bool overdue = false;          // Its timer fell due in the call in which it last slept.
  Time held_from = Time::max();  // About when it stopped.
};

// One request for the stack of a thread that /proc cannot show, because it is running.
class Capture {
 public:
  enum class Status { kWaiting, kReady, kGone };

  Capture() = default;
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  virtual ~Capture() = default;

  virtual Status Poll() = 0;

  // Call once, after kReady. Nothing if the tid had been reused by another thread.
  virtual std::optional<Captured> Take(ThreadWatch& watch, const MemoryMap& map) = 0;

  // After Take(): whether the thread is in a call that must be left alone. If so, the capture
  // begins again, and is ready when the call has ended, or soon after Recall().
  virtual bool FollowCall() { return false; }
  virtual void Recall() {}

  // Whether the thread stops for it, until this is destroyed.
  virtual bool stops_thread() const = 0;
};

}  // namespace stackpoll
