#include "sampler/ptrace/stop_capture.h"

#include "process/ptrace/seized_thread.h"
#include "process/system_calls.h"

namespace stackpoll {
namespace {

class StopCapture final : public Capture {
 public:
  StopCapture(SeizedThread thread, const ThreadWatch& watch, bool blocked)
      : thread_(std::move(thread)), runs_at_poll_(watch.runs_at_poll()), blocked_(blocked) {}

  Status Poll() override {
    const SeizedThread::Status status = thread_.Poll();
    if (status == SeizedThread::Status::kRunning) return Status::kWaiting;
    return status == SeizedThread::Status::kStopped ? Status::kReady : Status::kGone;
  }

  std::optional<ThreadSnapshot> Take(ThreadWatch& watch, const MemoryMap& map) override {
    const std::optional<std::uint64_t> runs = watch.ReadRunCount();
    if (!runs && !watch.Exists()) return std::nullopt;
    const auto [call, result] = CallAtStop(thread_.registers());
    StackCopy copy = CopyStoppedStack(thread_, map, watch.hints());
    copy.in_system_call = call.number >= 0;
    const auto stack = std::make_shared<const StackCopy>(std::move(copy));

    // A thread that has been woken counts as blocked until it runs. Our own timer often wakes it:
    // the kernel serves a sleep's timer early, within its slack, when another fires on that core.
    const bool woken = runs > runs_at_poll_ && IsWait(call) && watch.HasBlockedAt(call.pc);
    watch.NoteStop(stack, blocked_ || woken);
    if (WasInterrupted(result) || thread_.in_fragile_call()) watch.NoteRepeatedCall(call);
    // It went to sleep after the poll, and may have been working before. That misattributes about
    // 10 µs for each sleep, or one percentage point at this rate. The uncertain flag covers a whole
    // instant, so setting it for many slower threads would far overstate their error.
    constexpr double kHighSwitchHz = 1000;
    const bool uncertain =
        !blocked_ && call.number >= 0 && WasInterrupted(result) && watch.run_hz() > kHighSwitchHz;
    return ThreadSnapshot{.thread = watch.identity(),
                          .blocked = blocked_ || woken,
                          .stack = stack,
                          .uncertain = uncertain};
  }

  bool FollowCall() override { return thread_.in_fragile_call() && thread_.FollowCall(); }
  void Recall() override { thread_.Recall(); }
  bool stops_thread() const override { return true; }

 private:
  SeizedThread thread_;
  std::uint64_t runs_at_poll_;
  bool blocked_;
};

}  // namespace

std::unique_ptr<Capture> StartStop(const ThreadWatch& watch, bool blocked) {
  const Process& process = watch.target().process;
  std::optional<SeizedThread> thread = SeizedThread::Interrupt(process.pid(), watch.identity().tid);
  if (!thread) return nullptr;
  return std::make_unique<StopCapture>(std::move(*thread), watch, blocked);
}

}  // namespace stackpoll
