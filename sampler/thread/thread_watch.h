#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "base/clock.h"
#include "base/files/files.h"
#include "process/process.h"
#include "process/procfs.h"
#include "sampler/ptrace/timeout_guard.h"
#include "sampler/sample.h"
#include "sampler/thread/known_waits.h"

namespace stackpoll {

// Observes one thread through /proc, which never wakes or stops it. The open files stay bound to
// that thread, so they also tell when its id has been reused.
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
  ThreadWatch(const TargetPtr& target, pid_t tid, std::uint64_t serial);

  // What will do if the thread wakes while its stack is being copied: only another attempt, or an
  // earlier stack with the same sp and pc.
  enum class Copy { kNew, kNewOrLike };

  // After kBlocked and kReleased, stack() is the thread's stack.
  Activity Poll(Copy wanted = Copy::kNew);

  // Whether the last poll found it as the one before did, and it was not put on a core in between.
  bool unchanged() const { return unchanged_; }
  // After kBlocked: whether it was still on its core when the poll began. /proc calls a thread
  // blocked from the moment that it decides to sleep, and setting a timer takes microseconds more.
  bool was_falling_asleep() const { return falling_asleep_; }
  bool is_asleep() const { return !was_running_; }  // As of the last poll.

  // Call while the thread is in a stop of ours, which /proc shows as blocked until it runs again.
  void NoteStop(std::shared_ptr<const StackCopy> stack, bool blocked);
  // From the stack of that stop. It can wait until the thread runs again.
  void LearnPythonCalls() const;

  // And then this, if the stop has interrupted a call, which must not begin a third time.
  void NoteRepeatedCall(const SyscallState& call) { timeouts_.NoteRepeat(call, stack_, counts_); }

  // After kBlocked: whether the stack needs a register that only a stop gives, and a stop is safe.
  bool WantsStop() const;

  // After kRunning: what to take in place of a stop, if that could prolong a timeout.
  std::optional<RawStack> StandInForStop() { return timeouts_.StandIn(identity_, counts_); }

  // Whether it takes a page fault in the next few microseconds.
  bool IsFaulting() const;

  // Threads name themselves after they start, so the name is read again now and then. Python's name
  // for one comes before the kernel's.
  void RefreshName(Time now);
  bool named_in_python() const { return named_in_python_; }
  void NoteActivity() { ran_since_name_read_ = true; }

  // As of the last poll that found it blocked, and as it is now.
  const SyscallState& call() const { return call_; }
  std::optional<SyscallState> ReadCall() const { return ParseSyscall(Reread(syscall_)); }

  bool Exists() const { return !Reread(syscall_).empty(); }
  // How often the thread has been put on a core: now, and as of the last poll.
  std::optional<std::uint64_t> ReadRunCount() const;
  std::uint64_t runs_at_poll() const { return runs_at_poll_; }
  // As of the last poll or stop.
  const SchedulerCounts& counts() const { return counts_; }

  // Brings counts() up to date, and returns the run count.
  std::optional<std::uint64_t> UpdateCounts();

  // How often a second it has lately been put on a core, and gone to sleep other than in our stops.
  struct Rates {
    double runs = 0;
    double sleeps = 0;
    double on_core = 0;  // The share of its time.
    double queued = 0;   // The share of its time awake in which it has waited for a core.
  };
  const Rates& rates() const { return rates_; }
  // Call after counts() has been brought up to date.
  void UpdateRates(Time now);

  bool HasBlockedAt(std::uint64_t pc) const { return waits_.HasAt(pc); }

  const std::shared_ptr<const StackCopy>& stack() const { return stack_; }
  // After kBlocked: whether that is from an earlier wait in the same place.
  bool has_earlier_stack() const { return has_earlier_stack_; }
  const ThreadIdentity& identity() const { return identity_; }
  Target& target() const { return *identity_.target; }
  const std::shared_ptr<CaptureHints>& hints() const { return hints_; }

 private:
  // The frame pointer that a stop found, which holds while the frame that it points to does.
  struct KnownFrame {
    std::uint64_t sp = 0;
    std::uint64_t pc = 0;
    std::uint64_t frame_pointer = 0;
    std::optional<std::uint64_t> callers_frame;
    std::optional<std::uint64_t> return_address;

    static KnownFrame Of(const StackCopy& copy, std::uint64_t frame_pointer);
    bool operator==(const KnownFrame&) const = default;
  };

  Activity PollOnce(Copy wanted);
  void Keep(StackCopy copy, const SyscallState& call, const MemoryMap& map);

  const Process& process_;
  ThreadIdentity identity_;
  UniqueFd syscall_;
  bool refused_;
  UniqueFd schedstat_;
  std::optional<bool> io_worker_;
  std::uint64_t runs_at_poll_ = 0;
  SchedulerCounts counts_;
  struct Mark {
    Time time;
    SchedulerCounts counts;
    std::optional<std::uint64_t> sleeps;
  };
  std::optional<Mark> rates_from_;
  std::uint64_t stops_ = 0;
  Rates rates_;
  bool unchanged_ = false;
  bool was_running_ = false;
  bool falling_asleep_ = false;

  // These hold for as long as the thread's run count is `still_at_`.
  std::optional<std::uint64_t> still_at_;
  std::shared_ptr<const StackCopy> stack_;
  SyscallState call_;
  bool has_earlier_stack_ = false;
  bool knew_python_ = false;
  Activity activity_ = Activity::kBlocked;

  std::shared_ptr<CaptureHints> hints_ = std::make_shared<CaptureHints>();
  TimeoutGuard timeouts_;
  std::deque<KnownFrame> known_frames_;
  KnownWaits waits_;

  bool ran_since_name_read_ = true;
  bool named_in_python_ = false;
  bool ran_python_at_name_read_ = false;
  Time first_seen_ = Clock::now();
  Time next_name_read_;
};

}  // namespace stackpoll
