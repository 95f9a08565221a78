#include "sampler/thread_timeline.h"

#include <algorithm>
#include <utility>

namespace stackpoll {
namespace {

using namespace std::chrono_literals;

// With timer samples at 1.5 times the rate of instants, about one instant in 2000 finds none left.
constexpr std::size_t kMostSpares = 16;

// A timer that falls due while the kernel takes its thread off the core, with interrupts off, fires
// 10 µs after the thread is back (perf_swevent_start_hrtimer). Left like that, the code after a
// sleep gets the time that it takes to fall asleep. Such samples land in this window.
constexpr Duration kOverdueFrom = 5us;
constexpr Duration kOverdueUntil = 15us;

}  // namespace

void ThreadTimeline::OnTimerSample(Stack stack) {
  const Time time = stack->copied_at;
  if (!on_core_since_) {
    on_core_since_ = time;
    left_.reset();
  }
  const Duration awake = time - *on_core_since_;
  if (slept_ && left_ && awake >= kOverdueFrom && awake < kOverdueUntil) {
    // The window keeps the samples that its length is worth, and the rest go where they were due.
    if (wakeup_quota_ > 0) {
      wakeup_quota_ -= 1;
    } else {
      stack = left_;
    }
  }
  spares_.push_back(std::move(stack));
  if (spares_.size() > kMostSpares) spares_.pop_front();
}

void ThreadTimeline::OnSwitchOut(Time time, bool preempted) {
  if (on_core_since_ && slept_ && left_) {
    const Duration in_window = std::clamp(time - *on_core_since_, kOverdueFrom, kOverdueUntil);
    constexpr double kMostSaved = 8;
    wakeup_quota_ =
        std::min(wakeup_quota_ + Seconds(in_window - kOverdueFrom) * timer_hz_, kMostSaved);
  }
  cpu_time_ = CpuTime(time);
  on_core_since_.reset();
  left_ = std::exchange(leaving_, nullptr);
  slept_ = !preempted;
}

void ThreadTimeline::OnSwitchIn(Time time) { on_core_since_ = time; }

void ThreadTimeline::Forget() {
  on_core_since_.reset();
  leaving_.reset();
  left_.reset();
  spares_.clear();
}

std::optional<ThreadTimeline::Answer> ThreadTimeline::TakeAnswer() {
  if (!on_core_since_) {
    return left_ ? std::optional{Answer{.blocked = slept_, .stack = left_}} : std::nullopt;
  }
  if (spares_.empty()) return std::nullopt;
  Answer answer{.displaced = true, .stack = std::move(spares_.back())};
  spares_.pop_back();
  return answer;
}

Duration ThreadTimeline::CpuTime(Time time) const {
  return cpu_time_ + (on_core_since_ ? std::max(time - *on_core_since_, Duration{0}) : Duration{0});
}

}  // namespace stackpoll
