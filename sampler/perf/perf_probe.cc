#include "sampler/perf/perf_probe.h"

#include "sampler/perf/perf_events.h"
#include "unwind/python_frames.h"

namespace stackpoll {
namespace {

// Room for one sample. The timer repeats until we close it, and a full ring makes that cheap.
constexpr std::size_t kProbeRingBytes = 128 << 10;

class PerfProbe final : public Capture {
 public:
  PerfProbe(PerfEvent timer, PerfRing ring, std::shared_ptr<const MemoryMap> map,
            OverdueFilter& overdue, Duration delay)
      : timer_(std::move(timer)),
        ring_(std::move(ring)),
        map_(std::move(map)),
        overdue_(overdue),
        timer_hz_(1 / Seconds(delay)) {}

  Status Poll() override {
    using Kind = PerfRecord::Kind;
    while (status_ == Status::kWaiting) {
      std::optional<PerfRecord> record = ring_.Pop(Time::max(), *map_);
      if (!record) break;
      if (record->kind == Kind::kSwitchOut) {
        slept_ = !record->preempted;
        has_run_ = true;
      }
      if (record->kind == Kind::kSwitchIn) NoteSwitchIn(record->time);
      stack_ = std::move(record->stack);
      if (record->kind == Kind::kExit || record->kind == Kind::kSample)
        status_ = stack_ ? Status::kReady : Status::kGone;
    }
    return status_;
  }

  std::optional<Captured> Take(ThreadWatch& watch, const MemoryMap& map) override {
    stack_->hints = watch.hints();
    if (!watch.hints()->runs_python) LocatePythonThread(watch.identity().tid, map, *stack_);
    const bool overdue = slept_ && overdue_.IsOverdue(stack_->copied_at - back_at_, true);
    return Captured{.stack = std::make_shared<StackCopy>(std::move(*stack_)), .overdue = overdue};
  }

  bool stops_thread() const override { return false; }

 private:
  void NoteSwitchIn(Time time) {
    back_at_ = time;
    // Most runs are cut off by the sample, so each counts as long enough for any of the bins.
    // A probe that begins with a run sees half a start more than one that begins at any time.
    if (slept_) overdue_.NoteRun(Duration::max(), true, has_run_ ? timer_hz_ : timer_hz_ / 2);
  }

  PerfEvent timer_;
  PerfRing ring_;
  std::shared_ptr<const MemoryMap> map_;
  OverdueFilter& overdue_;
  double timer_hz_;
  bool slept_ = true;
  bool has_run_ = false;
  Time back_at_;
  Status status_ = Status::kWaiting;
  std::optional<StackCopy> stack_;
};

}  // namespace

std::unique_ptr<Capture> StartProbe(const ThreadWatch& watch, Duration delay,
                                    OverdueFilter& overdue, const PollSet& wakers) {
  std::optional<PerfEvent> timer = PerfEvent::OpenProbe(watch.identity().tid, delay);
  if (!timer) return nullptr;
  std::optional<PerfRing> ring = PerfRing::Map(*timer, kProbeRingBytes);
  // If the thread still exists, its tid had not been reused when the event was opened.
  if (!ring || !watch.Exists() || !wakers.Add(timer->fd()) || !timer->Enable()) return nullptr;
  return std::make_unique<PerfProbe>(std::move(*timer), std::move(*ring),
                                     watch.target().space.current(), overdue, delay);
}

}  // namespace stackpoll
