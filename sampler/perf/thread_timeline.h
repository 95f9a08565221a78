#pragma once

#include <optional>

#include "sampler/perf/overdue_filter.h"
#include "sampler/thread/stack_stock.h"

namespace stackpoll {

// Answers instants for one thread from its perf records, given in order. Off a core, the thread is
// where it left it. On a core, an instant takes the latest timer sample that no other has taken.
class ThreadTimeline {
 public:
  using Stack = std::shared_ptr<const StackCopy>;

  explicit ThreadTimeline(OverdueFilter& overdue) : overdue_(overdue) {}

  void OnNewPeriod(Duration period);

  void OnTimerSample(Stack stack);
  void OnSwitchSample(Stack stack) { leaving_ = std::move(stack); }
  void OnSwitchOut(Time time, bool preempted);
  void OnSwitchIn(Time time) { on_core_since_ = time; }
  // Records were lost, or the program was replaced.
  void Forget();

  // After the last record and before the next. Nothing if the records do not tell. They do not show
  // a wake-up, so a thread counts as blocked until it is back on a core.
  std::optional<CoreState> state() const;
  // In the other two states than kRunning.
  Stack& resting_stack() { return left_; }
  const Stack& last_sleep() const { return last_sleep_; }
  StackStock& samples() { return samples_; }

 private:
  void NoteTick(Time time);

  OverdueFilter& overdue_;
  double timer_hz_ = 0;
  Duration cpu_time_{};                // By the records, up to the last switch.
  std::optional<Duration> last_tick_;  // On that clock.
  double surplus_ = 0;  // Of samples that fell due while the records had the thread off its core.
  std::optional<Time> on_core_since_;
  Stack leaving_;
  Stack left_;  // At the latest switch.
  Stack last_sleep_;
  bool slept_ = false;
  StackStock samples_;
};

}  // namespace stackpoll
