#include "sampler/perf/perf_probe.h"

#include "sampler/perf/perf_events.h"
#include "unwind/python_frames.h"

namespace stackpoll {
namespace {

// Room for one sample. The timer repeats until we close it, and a full ring makes that cheap.
constexpr std::size_t kProbeRingBytes = 128 << 10;

// By then the thread has gone to another core, or to sleep for longer.
constexpr Duration kLongestOnCore = std::chrono::milliseconds(1);

class PerfProbe final : public Capture {
 public:
  PerfProbe(const ThreadWatch& watch, Duration delay, const PollSet& wakers)
      : watch_(watch), delay_(delay), wakers_(wakers), map_(watch.target().space.current()) {}

  bool ArmOnCore() {
    const int core = watch_.target().process.ReadStat(watch_.identity().tid).core;
    if (!Arm(PerfEvent::OpenCoreProbe(core, delay_))) return false;
    on_core_until_ = Clock::now() + kLongestOnCore;
    return true;
  }

  bool ArmOnThread() {
    on_core_until_ = Time::max();
    return Arm(PerfEvent::OpenProbe(watch_.identity().tid, delay_));
  }

  Status Poll() override {
    using Kind = PerfRecord::Kind;
    while (status_ == Status::kWaiting) {
      std::optional<PerfRecord> record = ring_->Pop(Time::max(), *map_);
      if (!record) break;
      if (record->kind == Kind::kSample && record->tid != watch_.identity().tid) continue;
      stack_ = std::move(record->stack);
      if (record->kind == Kind::kExit || record->kind == Kind::kSample)
        status_ = stack_ ? Status::kReady : Status::kGone;
    }
    if (status_ == Status::kWaiting && Clock::now() > on_core_until_ && !ArmOnThread())
      status_ = Status::kGone;
    return status_;
  }

  std::optional<Captured> Take(ThreadWatch& watch, const MemoryMap& map) override {
    stack_->hints = watch.hints();
    if (!watch.hints()->runs_python) LocatePythonThread(watch.identity().tid, map, *stack_);
    return Captured{.stack = std::make_shared<StackCopy>(std::move(*stack_))};
  }

  bool stops_thread() const override { return false; }

 private:
  bool Arm(std::optional<PerfEvent> timer) {
    ring_.reset();
    timer_ = std::move(timer);
    if (!timer_) return false;
    if (std::optional<PerfRing> ring = PerfRing::Map(*timer_, kProbeRingBytes))
      ring_.emplace(std::move(*ring));
    // If the thread still exists, its tid had not been reused when the event was opened.
    return ring_ && watch_.Exists() && wakers_.Add(timer_->fd()) && timer_->Enable();
  }

  const ThreadWatch& watch_;
  const Duration delay_;
  const PollSet& wakers_;
  const std::shared_ptr<const MemoryMap> map_;
  std::optional<PerfEvent> timer_;
  std::optional<PerfRing> ring_;
  Time on_core_until_ = Time::max();
  Status status_ = Status::kWaiting;
  std::optional<StackCopy> stack_;
};

}  // namespace

std::unique_ptr<Capture> StartProbe(const ThreadWatch& watch, Duration delay, bool switches_often,
                                    const PollSet& wakers) {
  auto probe = std::make_unique<PerfProbe>(watch, delay, wakers);
  return (switches_often && probe->ArmOnCore()) || probe->ArmOnThread() ? std::move(probe)
                                                                        : nullptr;
}

}  // namespace stackpoll
