#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "sampler/stack_copy.h"

namespace stackpoll {

struct ThreadIdentity {
  std::uint64_t serial = 0;  // Unlike a tid, never used for a second thread.
  pid_t tid = 0;
  std::string name;
};

struct ThreadSnapshot {
  ThreadIdentity thread;
  bool blocked = false;
  // The same object for as long as the thread has not run. Null if it could not be read.
  std::shared_ptr<const StackCopy> stack;
};

// Every thread of the target at one instant.
struct Snapshot {
  Time time;
  std::vector<ThreadSnapshot> threads;
};

// How threads are observed. An engine never waits: it starts on an instant, and completes it when
// the kernel has news. All calls come from one thread.
class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  virtual std::string_view name() const = 0;

  // Starts observing every thread as it is now.
  virtual void Begin(Time now) = 0;

  // Becomes readable when Advance() has work to do.
  virtual int fd() const = 0;
  virtual void Advance() = 0;

  // Snapshots come out in the order they were begun, one for each call of Begin().
  virtual std::optional<Snapshot> TakeFinished() = 0;

  // Whether a thread of the target could be left stopped if the caller stopped calling Advance().
  virtual bool holds_threads() const = 0;

  // Whether the target has taken away our right to look at it, as a setuid program does.
  virtual bool lost_access() const = 0;

  // Completes all snapshots with what is known of them.
  virtual void Abandon() = 0;
};

}  // namespace stackpoll
