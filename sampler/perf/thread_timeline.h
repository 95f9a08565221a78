#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "base/clock.h"
#include "sampler/perf/overdue_filter.h"
#include "unwind/stack_copy.h"

namespace stackpoll {

// Answers instants for one thread from its perf records, given in order. docs/design/capture.md has
// the reasoning.
//
// Off a core, the thread is where it left it. On a core, the instant takes the latest timer sample
// that no other has taken. Timer samples and such instants are independent Poisson processes in the
// thread's CPU time, so the samples that get taken are one too, as the departures from a queue are.
// If none is left, the instant has to wait for the next. A /proc poll would come too late, and so
// turn work into sleep.
class ThreadTimeline {
 public:
  using Stack = std::shared_ptr<const StackCopy>;
  struct Answer {
    bool blocked = false;
    bool skidded = false;  // The stack is from the time that it was copied, not from now.
    Stack stack;           // Null if it must wait for the next timer sample.
  };

  // `timer_hz` is the mean rate of timer samples in the thread's CPU time.
  ThreadTimeline(double timer_hz, OverdueFilter& overdue)
      : timer_hz_(timer_hz), overdue_(overdue) {}
  double timer_hz() const { return timer_hz_; }
  void set_timer_hz(double timer_hz) { timer_hz_ = timer_hz; }

  // A timer that was set `period` ahead, for `point` in CPU time, has fired. Its sample follows.
  void OnTimerFired(Time time, Duration point, Duration period);
  void OnTimerSample(Stack stack);
  void OnSwitchSample(Stack stack) { leaving_ = std::move(stack); }
  void OnSwitchOut(Time time, bool preempted);
  void OnSwitchIn(Time time);
  // Records were lost, or the program was replaced.
  void Forget();

  bool has_answer() const { return on_core_since_ || left_; }
  // For an instant after the last record and before the next. Nothing if the records do not tell.
  std::optional<Answer> TakeAnswer();
  // The latest timer sample that no instant has taken, or null.
  Stack TakeUnusedSample();
  // Of a timer or a switch, taken or not; null if there has been none.
  const Stack& latest() const { return latest_; }

  // The stack with which the thread left its core, if it is off it.
  Stack* resting_stack() { return !on_core_since_ && left_ ? &left_ : nullptr; }

  // The time on a core up to `time`, which is not before the last record.
  Duration CpuTime(Time time) const;

 private:
  double timer_hz_;
  OverdueFilter& overdue_;
  std::optional<Time> on_core_since_;
  Duration cpu_time_{};
  Stack leaving_;
  Stack left_;  // At the latest switch.
  Stack latest_;
  bool slept_ = false;
  std::deque<Stack> unused_samples_;
  double surplus_ = 0;  // Of samples that fell due while the records had the thread off its core.
};

}  // namespace stackpoll
