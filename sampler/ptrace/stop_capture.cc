#include "sampler/ptrace/stop_capture.h"

#include "process/ptrace/seized_thread.h"
#include "process/system_calls.h"

namespace stackpoll {
namespace {

// A stop that takes longer has met a long call, in which the thread was when it was asked to stop.
constexpr Duration kQuickStop = std::chrono::microseconds(200);

// The most that it usually takes us to hear of a stop.
constexpr Duration kOwnWakeUp = std::chrono::microseconds(50);

class StopCapture final : public Capture {
 public:
  StopCapture(SeizedThread thread, const ThreadWatch& watch, bool blocked)
      : thread_(std::move(thread)), runs_at_poll_(watch.runs_at_poll()), blocked_(blocked) {}

  Status Poll() override {
    const Time now = Clock::now();
    const SeizedThread::Status status = thread_.Poll();
    if (status == SeizedThread::Status::kRunning) {
      running_at_ = now;
      return Status::kWaiting;
    }
    seen_stopped_at_ = std::min(seen_stopped_at_, now);
    return status == SeizedThread::Status::kStopped ? Status::kReady : Status::kGone;
  }

  std::optional<Captured> Take(ThreadWatch& watch, const MemoryMap& map) override {
    const std::optional<std::uint64_t> runs = watch.ReadRunCount();
    if (!runs && !watch.Exists()) return std::nullopt;
    const auto [call, result] = CallAtStop(thread_.registers());
    StackCopy copy = CopyStoppedStack(thread_, map, watch.hints());
    copy.in_system_call = call.number >= 0;

    Captured captured{.stack = std::make_shared<const StackCopy>(std::move(copy)),
                      .was_on_core = !blocked_ && runs <= runs_at_poll_,
                      .held_from = std::max(running_at_, seen_stopped_at_ - kOwnWakeUp)};
    // Our own timer often wakes it: the kernel serves a sleep's timer early, within its slack, when
    // another fires on that core.
    captured.waking =
        blocked_ || (!captured.was_on_core && call.number >= 0 && watch.HasBlockedAt(call.pc));
    captured.at_quick_call =
        captured.was_on_core && call.number >= 0 && seen_stopped_at_ - asked_at_ < kQuickStop;
    watch.NoteStop(captured.stack, captured.waking);
    if (WasInterrupted(result) || thread_.in_fragile_call()) watch.NoteRepeatedCall(call);
    return captured;
  }

  bool FollowCall() override { return thread_.in_fragile_call() && thread_.FollowCall(); }
  void Recall() override { thread_.Recall(); }
  bool stops_thread() const override { return true; }

 private:
  SeizedThread thread_;
  std::uint64_t runs_at_poll_;
  bool blocked_;
  Time asked_at_ = Clock::now();
  Time running_at_ = asked_at_;
  Time seen_stopped_at_ = Time::max();
};

}  // namespace

std::unique_ptr<Capture> StartStop(const ThreadWatch& watch, bool blocked) {
  const Process& process = watch.target().process;
  std::optional<SeizedThread> thread = SeizedThread::Interrupt(process.pid(), watch.identity().tid);
  if (!thread) return nullptr;
  return std::make_unique<StopCapture>(std::move(*thread), watch, blocked);
}

}  // namespace stackpoll
