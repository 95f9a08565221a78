// What the sampler hands to the rest of the pipeline.
#pragma once

#include <sys/types.h>

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "process/job.h"
#include "unwind/call_stack.h"
#include "unwind/stack_copy.h"

namespace stackpoll {

struct ThreadIdentity {
  std::uint64_t serial = 0;  // Unlike a tid, never used for a second thread.
  pid_t tid = 0;
  std::string name;
  TargetPtr target;
};

enum class CoreState { kRunning, kRunnable, kBlocked };

// Why a thread may not have had the stack of its sample. Its CoreState is not in doubt.
enum class Doubt {
  kNone,
  // A stop found it leaving a system call, and it may have been in the work just before that.
  kDrawnToCall,
  // The stack has served other instants, for want of a new one.
  kReused,
  kGuessed,
};

// A thread's stack, before it is unwound.
struct RawStack {
  // The same object for as long as the thread has not run. Null if it could not be read.
  std::shared_ptr<const StackCopy> copy;
  // Read without a stop. If set, only the native frames that call the interpreter are from `copy`.
  std::shared_ptr<const PythonCopy> python;
  Doubt doubt = Doubt::kNone;
  std::optional<Time> skidded_to;  // When the thread had it, if that was not at the instant.
  bool faulting = false;           // It was seen to take a page fault just then.
};

// What a blocked thread's system call waits for.
struct Wait {
  std::string_view kind;  // One of `wait_kind`, or empty.
  pid_t party = 0;        // A thread or child process, by the id that the waiter knows it by.
  bool joins = false;     // It waits for `party` to exit, if that is a thread at all.
  std::array<std::uint64_t, 2> pipes{};  // The inodes of the one or two that it waits on.
  bool is_long = false;

  bool operator==(const Wait&) const = default;
};

struct ThreadSnapshot {
  ThreadIdentity thread;
  CoreState state = CoreState::kRunning;
  RawStack stack;
  bool stays = false;  // It holds for later instants too, until the thread is listed again.
  Wait wait;
  std::uint64_t runs = 0;  // The times that it has had a core; 0 if the kernel does not count them.
  double blur = 0;         // Time that was too near a sleep to be placed, in samples.
};

// The threads of the job at one instant, other than those that stay as they were.
struct Snapshot {
  Time time;
  std::vector<ThreadSnapshot> threads;
  std::vector<std::uint64_t> gone;  // The serials of threads that no later snapshot has.
  bool has_staying = false;         // Whether any thread is left out.
  int awaited = 0;                  // How many are still to be added.
};

struct ThreadSample {
  ThreadIdentity thread;
  CoreState state = CoreState::kRunning;
  // Never null, and the same object for as long as the thread has not run.
  std::shared_ptr<const CallStack> stack;
  Doubt doubt = Doubt::kNone;
  std::optional<Time> skidded_to;
  bool stays = false;
  Wait wait;
  std::uint64_t runs = 0;
  std::shared_ptr<const StackCopy> copy;  // What `stack` is from, a few times a second.
  std::optional<bool> in_kernel;          // Only the kernel's own samples tell.
  bool faulting = false;
  double blur = 0;
};

struct SamplingProgress {
  std::uint64_t taken = 0;
  std::uint64_t missed = 0;
  Duration elapsed{};  // Since the schedule started, pauses included.
  Duration paused{};
  bool batching = false;  // See Engine.
};

// A Snapshot, unwound.
struct InstantSample {
  Time time;
  Duration lateness{};
  Duration queued{};          // The part of the lateness that was spent waiting for a core.
  SamplingProgress progress;  // As of this instant.
  std::vector<ThreadSample> threads;
  std::vector<std::uint64_t> gone;
  bool has_staying = false;
};

}  // namespace stackpoll
