#include "sampler/perf/thread_timeline.h"

#include <utility>

namespace stackpoll {

void ThreadTimeline::OnTimerSample(Stack stack) {
  const Time time = stack->copied_at;
  if (!on_core_since_) {
    on_core_since_ = time;
    left_.reset();
  }
  if (left_ && overdue_.IsOverdue(time - *on_core_since_, slept_)) stack = left_;
  samples_.Put({.copy = std::move(stack)});
}

void ThreadTimeline::OnSwitchOut(Time time, bool preempted) {
  if (on_core_since_ && left_) overdue_.NoteRun(time - *on_core_since_, slept_, timer_hz_);
  on_core_since_.reset();
  left_ = std::exchange(leaving_, nullptr);
  slept_ = !preempted;
}

void ThreadTimeline::Forget() {
  on_core_since_.reset();
  leaving_.reset();
  left_.reset();
}

std::optional<CoreState> ThreadTimeline::state() const {
  if (on_core_since_) return CoreState::kRunning;
  if (!left_) return std::nullopt;
  return slept_ ? CoreState::kBlocked : CoreState::kRunnable;
}

}  // namespace stackpoll
