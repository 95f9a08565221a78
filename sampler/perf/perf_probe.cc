#include "sampler/perf/perf_probe.h"

#include "sampler/perf/perf_events.h"
#include "unwind/python_frames.h"

namespace stackpoll {
namespace {

// Room for a sample of each event.
constexpr std::size_t kProbeRingBytes = 128 << 10;

// The timer repeats until we close it, and must leave the thread most of its time.
constexpr Duration kProbePeriod = std::chrono::microseconds(100);

// Far too many probes land this close to a thread's exit, and too few at the start of its life.
constexpr Duration kEndOfLife = std::chrono::microseconds(100);

class PerfProbe final : public Capture {
 public:
  PerfProbe(PerfEvent switches, PerfEvent timer, PerfRing ring,
            std::shared_ptr<const MemoryMap> map, std::optional<python::Frames> python)
      : switches_(std::move(switches)),
        timer_(std::move(timer)),
        ring_(std::move(ring)),
        map_(std::move(map)),
        python_(std::move(python)) {}

  Status Poll() override {
    using Kind = PerfRecord::Kind;
    while (status_ == Status::kWaiting) {
      std::optional<PerfRecord> record = ring_.Pop(Time::max(), *map_);
      if (!record) break;
      if (record->stack) {
        stack_ = std::move(record->stack);
        at_switch_ = record->event == switches_.id();
        status_ = Status::kReady;
      } else if (record->kind == Kind::kExit || record->kind == Kind::kSample) {
        status_ = Status::kGone;
      }
    }
    return status_;
  }

  // Setting up takes tens of microseconds. A thread that is found going to sleep may have been at
  // work before, and no thread that was asleep is ever found at work to make up for that.
  std::optional<ThreadSnapshot> Take(ThreadWatch& watch, const MemoryMap& /*map*/) override {
    stack_->hints = watch.hints();
    CopyRunningPythonFrames(watch.identity().tid, *map_, std::move(python_), *stack_);
    const bool uncertain =
        (stack_->in_system_call && (at_switch_ || watch.HasBlockedAt(stack_->registers.pc()))) ||
        ExitsSoonAfter(stack_->copied_at);
    return ThreadSnapshot{.thread = watch.identity(),
                          .stack = std::make_shared<StackCopy>(std::move(*stack_)),
                          .uncertain = uncertain};
  }

  bool stops_thread() const override { return false; }

 private:
  bool ExitsSoonAfter(Time time) {
    while (const std::optional<PerfRecord> record = ring_.Pop(time + kEndOfLife, *map_)) {
      if (record->kind == PerfRecord::Kind::kExit) return true;
    }
    return false;
  }

  PerfEvent switches_;
  PerfEvent timer_;
  PerfRing ring_;
  std::shared_ptr<const MemoryMap> map_;
  std::optional<python::Frames> python_;
  Status status_ = Status::kWaiting;
  std::optional<StackCopy> stack_;
  bool at_switch_ = false;
};

}  // namespace

std::unique_ptr<Capture> StartProbe(const ThreadWatch& watch) {
  std::shared_ptr<const MemoryMap> map = watch.target().space.current();
  std::optional<PerfEvent> switches = PerfEvent::OpenSwitches(watch.identity().tid);
  if (!switches) return nullptr;
  std::optional<PerfEvent> timer = PerfEvent::OpenTimer(watch.identity().tid, kProbePeriod);
  if (!timer) return nullptr;
  std::optional<PerfRing> ring = PerfRing::Map(*switches, kProbeRingBytes);
  // If the thread still exists, its tid had not been reused when the events were opened.
  if (!ring || !watch.Exists() || !timer->WriteToRingOf(*switches)) return nullptr;
  const auto& interpreter = map->python.interpreter;
  auto python = interpreter ? interpreter->ReadRunning(watch.identity().tid) : std::nullopt;
  if (!switches->Enable() || !timer->Enable()) return nullptr;
  return std::make_unique<PerfProbe>(std::move(*switches), std::move(*timer), std::move(*ring),
                                     std::move(map), std::move(python));
}

}  // namespace stackpoll
