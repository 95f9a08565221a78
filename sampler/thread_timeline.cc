#include "sampler/thread_timeline.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace stackpoll {
namespace {

using namespace std::chrono_literals;

// With timer samples at 1.5 times the rate of instants, about one instant in 2000 finds none left.
constexpr std::size_t kMostSpares = 16;

constexpr Duration kWakeupBin = 4us;

}  // namespace

void ThreadTimeline::OnTimerSample(Stack stack) {
  const Time time = stack->copied_at;
  if (!on_core_since_) {
    on_core_since_ = time;
    left_.reset();
  }
  if (slept_ && left_ && IsOverdue(time - *on_core_since_)) stack = left_;
  spares_.push_back(std::move(stack));
  if (spares_.size() > kMostSpares) spares_.pop_front();
}

// A timer that falls due while the kernel takes its thread off the core, with interrupts off, fires
// 10 µs after the thread is back (perf_swevent_start_hrtimer). Left like that, the code after a
// sleep gets the time that it takes to fall asleep. How long after the record of the switch such
// samples land depends on the machine, so they are taken to be whatever a bin has too many of.
bool ThreadTimeline::IsOverdue(Duration awake) {
  const auto index = static_cast<std::size_t>(awake / kWakeupBin);
  if (index >= wakeup_bins_.size()) return false;
  WakeupBin& bin = wakeup_bins_[index];
  if (bin.kept > bin.expected + std::sqrt(bin.expected)) return true;
  ++bin.kept;
  return false;
}

void ThreadTimeline::OnSwitchOut(Time time, bool preempted) {
  Duration awake = on_core_since_ && slept_ && left_ ? time - *on_core_since_ : Duration{0};
  for (WakeupBin& bin : wakeup_bins_) {
    bin.expected += Seconds(std::clamp(awake, Duration{0}, kWakeupBin)) * timer_hz_;
    awake -= kWakeupBin;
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
