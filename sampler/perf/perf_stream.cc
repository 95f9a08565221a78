#include "sampler/perf/perf_stream.h"

#include <algorithm>

namespace stackpoll {
namespace {

// A timer can only be given one period at a time, and by us. With four, the next four points are
// always set, so that they do not depend on when we get a core. With eight, we need come only a
// third as often, but each switch of the thread costs more, and more samples wait in the ring.
constexpr std::size_t kFewTimers = 4;
constexpr std::size_t kManyTimers = 8;
constexpr std::size_t kLeastRingBytesForMany = 2 << 20;

constexpr std::size_t kSmallestRingBytes = 512 << 10;

std::optional<PerfRing> MapLargestRing(const PerfEvent& event, std::size_t bytes) {
  for (; bytes > kSmallestRingBytes; bytes /= 2) {
    if (std::optional<PerfRing> ring = PerfRing::Map(event, bytes)) return ring;
  }
  return PerfRing::Map(event, kSmallestRingBytes);
}

}  // namespace

std::unique_ptr<PerfStream> PerfStream::Open(const ThreadWatch& watch, OverdueFilter& overdue,
                                             double timer_hz, std::size_t ring_bytes,
                                             bool leisurely) {
  std::optional<PerfEvent> switches = PerfEvent::OpenSwitches(watch.identity().tid);
  if (!switches) return nullptr;
  std::optional<PerfRing> ring = MapLargestRing(*switches, ring_bytes);
  if (!ring) return nullptr;
  const bool many = leisurely && ring->size() >= kLeastRingBytesForMany;
  std::unique_ptr<PerfStream> stream{
      new PerfStream(watch, overdue, timer_hz, std::move(*switches), std::move(*ring))};
  stream->least_timers_ = many ? kManyTimers : kFewTimers;
  while (stream->timers_.size() < stream->least_timers_) {
    if (!stream->AddTimer()) return nullptr;
  }
  // If the thread still exists, its tid had not been reused when the events were opened.
  if (!watch.Exists() || !stream->switches_.Enable()) return nullptr;
  stream->SetTimers();
  for (const Timer& timer : stream->timers_) timer.event.Enable();
  return stream;
}

PerfStream::PerfStream(const ThreadWatch& watch, OverdueFilter& overdue, double timer_hz,
                       PerfEvent switches, PerfRing ring)
    : tid_(watch.identity().tid),
      hints_(watch.hints()),
      target_(watch.identity().target),
      switches_(std::move(switches)),
      ring_(std::move(ring)),
      timeline_(timer_hz, overdue) {}

Duration PerfStream::LongestNeglect() const {
  return FromSeconds((least_timers_ == kManyTimers ? 4.5 : 1.5) / timeline_.timer_hz());
}

// The points must not run out, and no timer repeat more than once, which would fill the ring.
Duration PerfStream::Endurance() const {
  if (!ring_.empty()) return LongestNeglect();
  Duration until = last_point_;
  for (const Timer& timer : timers_) until = std::min(until, timer.point + 2 * timer.period);
  return std::max(until - timeline_.CpuTime(Clock::now()), LongestNeglect());
}

// The kernel lets only this thread's events write to its ring, whoever has got its id.
bool PerfStream::AddTimer() {
  std::optional<PerfEvent> event =
      PerfEvent::OpenTimer(tid_, FromSeconds(static_cast<double>(least_timers_) / timer_hz()));
  if (!event || !event->WriteToRingOf(switches_)) return false;
  timers_.push_back({.event = std::move(*event), .fired = true});
  return true;
}

void PerfStream::Read(Time horizon) {
  const std::shared_ptr<const MemoryMap> map = target_->space.current();
  overflowed_ |= ring_.full();
  while (std::optional<PerfRecord> record = ring_.Pop(horizon, *map)) Take(std::move(*record));
  if (!overflowed_ || !ring_.empty()) return;
  overflowed_ = false;
  Forget();
}

// The timeline's CPU time falls back to its last switch. Timers that were set from the old last
// point would then be silent for as long as the thread had been on its core.
void PerfStream::Forget() {
  timeline_.Forget();
  last_point_ = {};
}

void PerfStream::Take(PerfRecord record) {
  using Kind = PerfRecord::Kind;
  last_record_ = record.time;
  switch (record.kind) {
    case Kind::kSample:
      return TakeSample(std::move(record));
    case Kind::kSwitchIn:
      return timeline_.OnSwitchIn(record.time);
    case Kind::kSwitchOut:
      return timeline_.OnSwitchOut(record.time, record.preempted);
    case Kind::kNewCode:
      return target_->space.NoteNewCode(record.address, record.time);
    case Kind::kNewThread:
      last_new_thread_ = record.time;
      return;
    case Kind::kExec:
    case Kind::kExit:
      ended_ = true;
      return Forget();
    case Kind::kLost:
      return Forget();
    case Kind::kOther:
      return;
  }
}

void PerfStream::TakeSample(PerfRecord record) {
  const auto timer =
      std::ranges::find(timers_, record.event, [](const Timer& t) { return t.event.id(); });
  if (timer != timers_.end()) {
    if (!std::exchange(timer->fired, true)) {
      timeline_.OnTimerFired(record.time, timer->point, timer->period);
    } else if (!KeepsRepeat()) {
      return;
    }
  }
  if (!record.stack) return;
  record.stack->hints = hints_;
  auto stack = std::make_shared<const StackCopy>(std::move(*record.stack));
  if (timer != timers_.end()) return timeline_.OnTimerSample(std::move(stack));
  // A timer may have repeated just before it was closed.
  if (record.event == switches_.id()) timeline_.OnSwitchSample(std::move(stack));
}

// A timer that we have not reset in time repeats. That must not raise the rate, since on a busy
// machine it happens most just before the thread sleeps. So repeats only stand in for points that
// were not set.
bool PerfStream::KeepsRepeat() {
  if (!std::ranges::all_of(timers_, &Timer::fired)) return false;
  double repeat_hz = 0;
  for (const Timer& timer : timers_) repeat_hz += 1 / Seconds(timer.period);
  return std::bernoulli_distribution(std::min(timeline_.timer_hz() / repeat_hz, 1.0))(random_);
}

void PerfStream::SetTimers() {
  // With records unread, we do not know how far the thread's CPU time has got.
  if (!ring_.empty()) return;
  // Only those that have fired are closed, so that no point is left out.
  while (timers_.size() > std::max(wanted_timers_, least_timers_)) {
    const auto spent = std::ranges::find_if(timers_, &Timer::fired);
    if (spent == timers_.end()) break;
    timers_.erase(spent);
  }
  for (Timer& timer : timers_) {
    if (timer.fired) SetNextPoint(timer);
  }
  while (timers_.size() < wanted_timers_ && AddTimer()) {
    SetNextPoint(timers_.back());
    timers_.back().event.Enable();
  }
}

void PerfStream::SetNextPoint(Timer& timer) {
  const Duration now = timeline_.CpuTime(Clock::now());
  const Duration gap = FromSeconds(std::exponential_distribution<double>(timer_hz())(random_));
  last_point_ = std::max(last_point_, now) + gap;
  // A short period would flood the ring if it were left to repeat.
  timer.period = std::max(last_point_ - now, FromSeconds(0.25 / timer_hz()));
  timer.point = now + timer.period;
  timer.fired = false;
  timer.event.SetPeriod(timer.period);
}

std::optional<ThreadTimeline::Answer> PerfStream::TakeAnswer() {
  // What the kernel left out of a descheduled thread's stack is still there to be read.
  ThreadTimeline::Stack* resting = timeline_.resting_stack();
  if (resting != nullptr && (*resting)->by_kernel &&
      ((*resting)->top.at_limit || hints_->beyond_perf) && ring_.empty()) {
    StackCopy whole = CopyStack(tid_, (*resting)->registers, *target_->space.current(), hints_);
    if (ring_.empty()) *resting = std::make_shared<const StackCopy>(std::move(whole));
  }
  return timeline_.TakeAnswer();
}

}  // namespace stackpoll
