#include "sampler/perf/thread_timeline.h"

#include <algorithm>
#include <utility>

namespace stackpoll {

void ThreadTimeline::OnNewPeriod(Duration period) {
  timer_hz_ = 1 / Seconds(period);
  last_tick_.reset();
}

// The kernel starts the timer before it records a switch in, and stops it after it has recorded a
// switch out. So it fires early, by the share of its time in which no instant asks for it.
void ThreadTimeline::NoteTick(Time time) {
  // These keep a stall of the machine from counting for much, or for long.
  constexpr double kMostPerTick = 0.5;
  constexpr double kMostSurplus = 8;
  const Duration now = cpu_time_ + (time - on_core_since_.value_or(time));
  if (const std::optional<Duration> last = std::exchange(last_tick_, now)) {
    surplus_ += std::clamp(1 - Seconds(now - *last) * timer_hz_, -kMostPerTick, kMostPerTick);
    surplus_ = std::clamp(surplus_, -kMostSurplus, kMostSurplus);
  }
}

void ThreadTimeline::OnTimerSample(Stack stack) {
  const Time time = stack->copied_at;
  if (!on_core_since_) {
    on_core_since_ = time;
    left_.reset();
  }
  NoteTick(time);
  if (left_ && overdue_.IsOverdue(time - *on_core_since_, slept_)) {
    if (surplus_ >= 1) {
      --surplus_;
      return;
    }
    stack = left_;
  }
  samples_.Put({.copy = std::move(stack)});
}

void ThreadTimeline::OnSwitchOut(Time time, bool preempted) {
  if (on_core_since_ && left_) overdue_.NoteRun(time - *on_core_since_, slept_, timer_hz_);
  cpu_time_ += time - on_core_since_.value_or(time);
  on_core_since_.reset();
  left_ = std::exchange(leaving_, nullptr);
  slept_ = !preempted;
  if (slept_ && left_) last_sleep_ = left_;
}

void ThreadTimeline::Forget() {
  on_core_since_.reset();
  last_tick_.reset();
  leaving_.reset();
  left_.reset();
}

std::optional<CoreState> ThreadTimeline::state() const {
  if (on_core_since_) return CoreState::kRunning;
  if (!left_) return std::nullopt;
  return slept_ ? CoreState::kBlocked : CoreState::kRunnable;
}

}  // namespace stackpoll
