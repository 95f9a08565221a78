#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "process/job.h"
#include "unwind/stack_copy.h"

namespace stackpoll {

// An instant that needs a /proc poll is missed if that cannot be done within this time.
inline constexpr Duration kMaxLateness = std::chrono::milliseconds(2);

struct ThreadIdentity {
  std::uint64_t serial = 0;  // Unlike a tid, never used for a second thread.
  pid_t tid = 0;
  std::string name;
  TargetPtr target;
};

struct ThreadSnapshot {
  ThreadIdentity thread;
  bool blocked = false;
  // The same object for as long as the thread has not run. Null if it could not be read.
  std::shared_ptr<const StackCopy> stack;
  // When the thread had this stack, if that was not at the snapshot's time.
  std::optional<Time> skidded_to;
  bool uncertain = false;  // The thread may have been elsewhere at that time.
};

// Every thread of the job at one instant.
struct Snapshot {
  Time time;
  // When the last thread was polled. Nothing if all were known from the kernel's records, or had
  // not run since an earlier poll, so that it does not matter how late we were.
  std::optional<Time> polled_at;
  std::vector<ThreadSnapshot> threads;
  // A thread has exited, and the samples miss about an instant's worth of its life: see "Brief
  // threads" in docs/design/capture.md.
  bool lost_thread = false;
};

// How threads are observed. An engine never waits: it starts on an instant, and completes it when
// the kernel reports progress. All calls come from one thread.
class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  virtual std::string_view name() const = 0;

  // Starts on the instant that was `due`. Returns false if it is too late for that.
  virtual bool Begin(Time due) = 0;

  // Starts on a snapshot in which every stack is one that its thread has now or later.
  virtual void BeginSnapshot() = 0;

  // Advance() has work to do when the descriptor is readable, and at the deadline. No instant that
  // is still to begin is due before `horizon`.
  virtual int fd() const = 0;
  virtual Time deadline() const = 0;
  virtual void Advance(Time horizon) = 0;

  // Snapshots come out in the order they were begun.
  virtual std::optional<Snapshot> TakeFinished() = 0;

  // No instant will begin for a while, and the target should pay nothing meanwhile.
  virtual void Rest() = 0;

  // Begins to release the threads that it follows through a call.
  virtual void Recall() {}

  // Whether a thread of the target could be left stopped if the caller stopped calling Advance().
  // Those that it follows count only after Recall().
  virtual bool holds_threads() const = 0;

  // Whether running threads are answered from perf records, so that it need not be woken on time.
  virtual bool follows_records() const { return false; }

  // An engine that naps needs no Begin() before its deadline, or until its descriptor is readable.
  // It must then get all instants that have fallen due before any other call but Advance().
  virtual void AllowNaps(bool /*allowed*/) {}
  virtual bool napping() const { return false; }

  // Completes all snapshots with what is known of them.
  virtual void Abandon() = 0;
};

}  // namespace stackpoll
