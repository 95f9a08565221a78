#include "sampler/perf/perf_stream.h"

#include <sys/resource.h>

#include <algorithm>

#include "process/permission.h"

namespace stackpoll {
namespace {

// A sample takes 64 KB of its ring, whatever it holds, and rings are locked memory.
constexpr std::size_t kMostStreams = 256;
constexpr std::size_t kSmallestRingBytes = 512 << 10;

// With more, a period that falls into step with the program's would count for too much.
constexpr int kSamplesPerPeriod = 12;

// Skid costs the end of a thread's life a few of the timer's periods. So the timer runs faster
// until those are a small part of the samples so far. A thread that has begun during the recording
// is likely to end in it too, as one of many.
constexpr double kSamplesToMature = 120;
constexpr double kSamplesForNewThreadToMature = 500;
constexpr double kMostOversampling = 5;
constexpr Duration kShortestMeanPeriod = std::chrono::microseconds(250);

bool MayLockPlenty() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return limit.rlim_cur >= (256 << 20) || OwnCapabilities().Has(CAP_IPC_LOCK);
}

std::optional<PerfRing> MapRing(const PerfEvent& event, std::size_t streams) {
  static const bool plenty = MayLockPlenty();
  // The usual allowance is 8 MiB and half a MiB for each core, and probes need their share too.
  std::size_t bytes = streams == 0 ? 2 << 20 : kSmallestRingBytes;
  if (plenty && streams < 32) bytes = streams < 8 ? 4 << 20 : 1 << 20;
  for (; bytes > kSmallestRingBytes; bytes /= 2) {
    if (std::optional<PerfRing> ring = PerfRing::Map(event, bytes)) return ring;
  }
  return PerfRing::Map(event, kSmallestRingBytes);
}

}  // namespace

std::unique_ptr<PerfStream> PerfStream::Open(const ThreadWatch& watch, StreamPool& pool,
                                             const PollSet& wakers, Duration gap, bool new_thread) {
  if (pool.open >= kMostStreams) return nullptr;
  std::optional<PerfEvent> switches = PerfEvent::OpenSwitches(watch.identity().tid);
  std::optional<PerfRing> ring = switches ? MapRing(*switches, pool.open) : std::nullopt;
  std::optional<PerfEvent> timer = PerfEvent::OpenTimer(watch.identity().tid, gap);
  // If the thread still exists, its tid had not been reused when the events were opened.
  if (!ring || !timer || !timer->WriteToRingOf(*switches) || !watch.Exists() ||
      !wakers.Add(switches->fd())) {
    return nullptr;
  }
  std::unique_ptr<PerfStream> stream{new PerfStream(
      watch, pool, {std::move(*switches), std::move(*timer), std::move(*ring)}, gap, new_thread)};
  stream->DrawPeriod(0);
  const Events& events = stream->events_;
  return events.switches.Enable() && events.timer.Enable() ? std::move(stream) : nullptr;
}

PerfStream::PerfStream(const ThreadWatch& watch, StreamPool& pool, Events events, Duration gap,
                       bool new_thread)
    : tid_(watch.identity().tid),
      hints_(watch.hints()),
      target_(watch.identity().target),
      pool_(pool),
      events_(std::move(events)),
      timeline_(pool.overdue),
      gap_(gap),
      samples_to_mature_(new_thread ? kSamplesForNewThreadToMature : kSamplesToMature) {
  ++pool_.open;
}

void PerfStream::Read(Time horizon) {
  PerfRing& ring = events_.ring;
  if (ring.empty()) return;
  const std::shared_ptr<const MemoryMap> map = target_->space.current();
  overflowed_ |= ring.full();
  while (std::optional<PerfRecord> record = ring.Pop(horizon, *map)) Take(std::move(*record));
  if (!overflowed_ || !ring.empty()) return;
  overflowed_ = false;
  timeline_.Forget();
}

void PerfStream::Take(PerfRecord record) {
  using Kind = PerfRecord::Kind;
  last_record_ = record.time;
  switch (record.kind) {
    case Kind::kSample: {
      if (!record.stack) return;
      record.stack->hints = hints_;
      auto stack = std::make_shared<const StackCopy>(std::move(*record.stack));
      if (record.event == events_.switches.id()) return timeline_.OnSwitchSample(std::move(stack));
      ++samples_in_period_;
      return timeline_.OnTimerSample(std::move(stack));
    }
    case Kind::kSwitchIn:
      return timeline_.OnSwitchIn(record.time);
    case Kind::kSwitchOut:
      return timeline_.OnSwitchOut(record.time, record.preempted);
    case Kind::kNewCode:
      return target_->space.NoteNewCode(record.address, record.time);
    case Kind::kNewThread:
      pool_.last_fork = std::max(pool_.last_fork, record.time);
      return;
    case Kind::kExec:
    case Kind::kExit:
      ended_ = true;
      return timeline_.Forget();
    case Kind::kLost:
      return timeline_.Forget();
    case Kind::kOther:
      return;
  }
}

// A new period starts from nothing, which leaves the next stretch of CPU time without a sample. In
// a sleep, that would always be the code that follows the sleep.
void PerfStream::Retune(std::size_t waiting) {
  const int enough = kSamplesPerPeriod * (state() == CoreState::kBlocked ? 4 : 1);
  if (samples_in_period_ >= enough) DrawPeriod(waiting);
}

// Periods from 0.5 to 1.5 times the mean fall at any phase of a rhythm. Choosing the half by the
// number of unused samples makes the timer give just as many as the instants need.
void PerfStream::DrawPeriod(std::size_t waiting) {
  const double maturity =
      std::clamp(samples_taken_ / samples_to_mature_, 1 / kMostOversampling, 1.0);
  const Duration mean =
      std::max(FromSeconds(maturity * Seconds(gap_)), std::min(kShortestMeanPeriod, gap_));
  const bool lacking = timeline_.samples().unused() < 2 || waiting > 0;
  const double least = lacking || 3 * mean < 2 * gap_ ? 0.5 : 1;
  const double most = lacking ? 1 : 1.5;
  const Duration period =
      FromSeconds(std::uniform_real_distribution<double>(least, most)(random_) * Seconds(mean));
  events_.timer.SetPeriod(period);
  timeline_.OnNewPeriod(period);
  samples_in_period_ = 0;
}

std::optional<RawStack> PerfStream::TakeSample() {
  std::optional<RawStack> sample = timeline_.samples().TakeUnused();
  if (sample) ++samples_taken_;
  return sample;
}

// What the kernel left out of a descheduled thread's stack is still there to be read.
ThreadTimeline::Stack PerfStream::RestingStack() {
  ThreadTimeline::Stack& resting = timeline_.resting_stack();
  if (resting->by_kernel && (resting->top.at_limit || hints_->beyond_perf) &&
      events_.ring.empty()) {
    StackCopy whole = CopyStack(tid_, resting->registers, *target_->space.current(), hints_);
    if (events_.ring.empty()) resting = std::make_shared<const StackCopy>(std::move(whole));
  }
  return resting;
}

}  // namespace stackpoll
