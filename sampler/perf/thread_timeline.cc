#include "sampler/perf/thread_timeline.h"

#include <algorithm>
#include <utility>

namespace stackpoll {
namespace {

// With timer samples at 1.5 times the rate of instants, about one instant in 2000 finds none left.
constexpr std::size_t kMostUnusedSamples = 16;

// With fewer, leaving a sample out could make an instant wait.
constexpr std::size_t kEnoughUnusedSamples = 4;

// These keep a stall of the machine, or a loss of records, from counting for much or for long.
constexpr double kMostSurplusPerTimer = 0.5;
constexpr double kMostSurplus = 8;

}  // namespace

// The kernel starts the timers before it records a switch in, and stops them after it has recorded
// a switch out. So they fire early, by the share of their time in which no instant asks for them.
void ThreadTimeline::OnTimerFired(Time time, Duration point, Duration period) {
  const double early = Seconds(point - CpuTime(time)) / Seconds(period);
  surplus_ += std::clamp(early, -kMostSurplusPerTimer, kMostSurplusPerTimer);
  surplus_ = std::clamp(surplus_, -kMostSurplus, kMostSurplus);
}

void ThreadTimeline::OnTimerSample(Stack stack) {
  const Time time = stack->copied_at;
  if (!on_core_since_) {
    on_core_since_ = time;
    left_.reset();
  }
  if (left_ && overdue_.IsOverdue(time - *on_core_since_, slept_)) {
    if (surplus_ >= 1 && unused_samples_.size() >= kEnoughUnusedSamples) {
      --surplus_;
      return;
    }
    stack = left_;
  }
  unused_samples_.push_back(latest_ = std::move(stack));
  if (unused_samples_.size() > kMostUnusedSamples) unused_samples_.pop_front();
}

void ThreadTimeline::OnSwitchOut(Time time, bool preempted) {
  if (on_core_since_ && left_) overdue_.NoteRun(time - *on_core_since_, slept_, timer_hz_);
  cpu_time_ = CpuTime(time);
  on_core_since_.reset();
  left_ = std::exchange(leaving_, nullptr);
  if (left_) latest_ = left_;
  slept_ = !preempted;
}

void ThreadTimeline::OnSwitchIn(Time time) { on_core_since_ = time; }

void ThreadTimeline::Forget() {
  on_core_since_.reset();
  leaving_.reset();
  left_.reset();
  unused_samples_.clear();
}

std::optional<ThreadTimeline::Answer> ThreadTimeline::TakeAnswer() {
  if (!on_core_since_) {
    return left_ ? std::optional{Answer{.blocked = slept_, .stack = left_}} : std::nullopt;
  }
  return Answer{.skidded = true, .stack = TakeUnusedSample()};
}

ThreadTimeline::Stack ThreadTimeline::TakeUnusedSample() {
  if (unused_samples_.empty()) return nullptr;
  Stack unused = std::move(unused_samples_.back());
  unused_samples_.pop_back();
  return unused;
}

Duration ThreadTimeline::CpuTime(Time time) const {
  return cpu_time_ + (on_core_since_ ? std::max(time - *on_core_since_, Duration{0}) : Duration{0});
}

}  // namespace stackpoll
