#include "sampler/perf/perf_probe.h"

#include "sampler/perf/perf_events.h"
#include "unwind/python_frames.h"

namespace stackpoll {
namespace {

// Room for one sample. The timer repeats until we close it, and a full ring makes that cheap.
constexpr std::size_t kProbeRingBytes = 128 << 10;

class PerfProbe final : public Capture {
 public:
  PerfProbe(PerfEvent timer, PerfRing ring, std::shared_ptr<const MemoryMap> map)
      : timer_(std::move(timer)), ring_(std::move(ring)), map_(std::move(map)) {}

  Status Poll() override {
    using Kind = PerfRecord::Kind;
    while (status_ == Status::kWaiting) {
      std::optional<PerfRecord> record = ring_.Pop(Time::max(), *map_);
      if (!record) break;
      stack_ = std::move(record->stack);
      if (record->kind == Kind::kExit || record->kind == Kind::kSample)
        status_ = stack_ ? Status::kReady : Status::kGone;
    }
    return status_;
  }

  std::optional<Captured> Take(ThreadWatch& watch, const MemoryMap& map) override {
    stack_->hints = watch.hints();
    if (!watch.hints()->runs_python) LocatePythonThread(watch.identity().tid, map, *stack_);
    return Captured{.stack = std::make_shared<StackCopy>(std::move(*stack_))};
  }

  bool stops_thread() const override { return false; }

 private:
  PerfEvent timer_;
  PerfRing ring_;
  std::shared_ptr<const MemoryMap> map_;
  Status status_ = Status::kWaiting;
  std::optional<StackCopy> stack_;
};

}  // namespace

std::unique_ptr<Capture> StartProbe(const ThreadWatch& watch, Duration delay,
                                    const PollSet& wakers) {
  std::optional<PerfEvent> timer = PerfEvent::OpenProbe(watch.identity().tid, delay);
  if (!timer) return nullptr;
  std::optional<PerfRing> ring = PerfRing::Map(*timer, kProbeRingBytes);
  // If the thread still exists, its tid had not been reused when the event was opened.
  if (!ring || !watch.Exists() || !wakers.Add(timer->fd()) || !timer->Enable()) return nullptr;
  return std::make_unique<PerfProbe>(std::move(*timer), std::move(*ring),
                                     watch.target().space.current());
}

}  // namespace stackpoll
