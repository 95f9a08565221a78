// A session's stages from the handshake until collection runs.
#include <utility>

#include "gpu/agent/session/session.h"
#include "gpu/agent/session/session_limits.h"

namespace stackpoll::agent {

using protocol::ErrorCode;

Time Session::Handshake() {
  if (entering_) {
    actions_.Send(protocol::Hello{});
    actions_.Send(protocol::Challenge{reinterpret_cast<std::uintptr_t>(&secret_)});
    return now_;
  }
  const Time limit = entered_at_ + limits::kHandshake;
  if (!start_) return now_ < limit ? limit : BeginStop();
  const std::optional<protocol::Cold> cold = actions_.Load(*start_);
  loaded_ = true;
  if (!cold) return Subscribe();
  actions_.Send(*cold);
  return Enter(Stage::kAwaitingIdleGpu);
}

// The profiler finds a time at which CUPTI's start is safe; see gpu/session/cold_start.h.
Time Session::AwaitIdleGpu() {
  if (may_start_cupti_) return StartCupti();
  if (const std::optional<protocol::Mark> mark = std::exchange(mark_wanted_, std::nullopt)) {
    mark_number_ = mark->number;
    marked_ = actions_.MarkPrimaryContexts();
    if (marked_) {
      actions_.Send(protocol::Marked{mark_number_, false});
    } else {
      actions_.Send(protocol::MarkRefused{});
    }
  }
  if (marked_ && actions_.AreMarksReached()) {
    marked_ = false;
    actions_.DropMarks();
    actions_.Send(protocol::Marked{mark_number_, true});
  }
  return marked_ ? Poll() : now_ + limits::kCollectInterval;
}

// If it has started nothing, subscribing may yet do that, and the GPU is still idle.
Time Session::StartCupti() {
  if (std::exchange(marked_, false)) actions_.DropMarks();
  const bool started = actions_.StartCupti();
  actions_.Send(protocol::CuptiStarted{});
  return started ? Enter(Stage::kAwaitingHold) : Subscribe();
}

Time Session::AwaitHold() { return may_subscribe_ ? Subscribe() : now_ + limits::kCollectInterval; }

Time Session::Subscribe() {
  actions_.Subscribe();
  actions_.WatchCalls();
  return Enter(Stage::kArming);
}

// While callbacks are being turned on, a call may get only one of its two. So none counts yet.
Time Session::Arm() {
  const Time settled = entered_at_ + limits::kCallbacksSettle;
  if (now_ < settled) return settled;
  cleared_ = launched_ && attempt_ == 0;
  actions_.ArmGate(cleared_ ? Time{} : now_ + limits::kCaptureWatch, attempt_ == 0);
  if (!cleared_) actions_.Send(protocol::Armed{attempt_});
  next_collection_ = now_ + limits::kCollectInterval;
  return Enter(Stage::kWatching);
}

Time Session::Watch() {
  const Gate::Status& gate = facts_.gate;
  SetBusy(gate.closed || gate.parked > 0 || IsWarmingUp());
  if (gate.closed) return Enter(Stage::kDrainingToStart);
  // Before a launch has been sampled, its kernel would be traced alone, and never have PCs.
  const bool warm = facts_.sampling && !gate.expecting_warm_up && gate.warming_up == 0;
  if (warm && gate.captures == 0 && std::exchange(switch_wanted_, false))
    return Enter(Stage::kClosingToSwitch);
  if (now_ >= next_collection_) {
    next_collection_ = now_ + limits::kCollectInterval;
    if (!busy_ && gate.warming_up == 0) actions_.Collect();
  }
  return next_collection_;
}

bool Session::IsWarmingUp() {
  if (facts_.gate.warming_up == 0) return false;
  if (now_ < facts_.gate.warming_up_since + limits::kLongestWarmUp) return true;
  if (busy_) actions_.Send(protocol::Problem{ErrorCode::kFirstLaunchLong});
  return false;
}

Time Session::DrainToStart() {
  // A call that stays in flight may wait for a kernel that needs the launch which closed the gate.
  if (!facts_.tracing && !passed_ && AwaitDrain(limits::kBeforePassing) == Drain::kFailed) {
    passed_ = true;
    actions_.Move(GateMove::kPassParkedCalls);
    return now_;
  }
  const Drain drain = AwaitDrain(limits::kFirstStart * (1U << (timeouts_ / 2)));
  if (drain == Drain::kPending) return Poll();
  return drain == Drain::kDone ? StartIfNoCaptureIsOpen() : GiveUpAttempt();
}

// Marks and PC sampling invalidate stream captures. Once none is open in a context, callbacks show
// all later ones, so this one check also makes the stop safe.
Time Session::StartIfNoCaptureIsOpen() {
  actions_.TakeNewContexts();
  if (facts_.tracing && !wants_lines()) return StartContexts(Queue::kUnknown, false);
  const Captures captures = launched_ ? Captures::kNone : actions_.LookForCaptures();
  if (captures == Captures::kNone) {
    marked_ = actions_.MarkNewContexts();
    if (marked_) return Enter(Stage::kAwaitingQueueToStart);
  }
  if (!wants_lines()) return StartContexts(Queue::kUnknown, false);
  switch (captures) {
    case Captures::kNone:
      actions_.Send(
          protocol::Problem{ErrorCode::kSamplingFailed, "the driver is older than CUDA 12.5"});
      break;
    case Captures::kOpen:
      if (!facts_.tracing && captures_met_++ < limits::kCaptureRetries) {
        return RetryAfter(limits::kCaptureRetryDelay);
      }
      actions_.Send(protocol::Problem{ErrorCode::kCaptureOpen});
      break;
    case Captures::kUnknown:
      actions_.Send(protocol::Problem{ErrorCode::kCapturesUnknown});
      break;
    case Captures::kUnwatched:
      actions_.Send(protocol::Problem{ErrorCode::kCuptiUsedBefore});
      break;
  }
  return StartContexts(Queue::kUnknown, false);
}

Time Session::AwaitQueueToStart() {
  const Drain drain = AwaitEmptyQueue(limits::kQueuedWork);
  if (drain == Drain::kPending) return Poll();
  if (drain == Drain::kDone) return StartContexts(Queue::kEmpty, wants_lines());
  // Tracing alone can start behind work, at the price of never knowing that the GPU is idle.
  if (!wants_lines() && AwaitDrain({}) == Drain::kDone) return StartContexts(Queue::kBusy, false);
  return GiveUpAttempt();
}

Time Session::StartContexts(Queue queue, bool sample) {
  if (!facts_.tracing) actions_.StartTracing(queue);
  actions_.StartContexts(sample);
  actions_.Move(GateMove::kOpen);
  return Enter(Stage::kWatching);
}

Time Session::GiveUpAttempt() {
  if (!facts_.tracing) return RetryAfter(limits::RetryDelay(timeouts_++ / 2));
  actions_.SkipNewContexts();
  actions_.Move(GateMove::kOpen);
  if (wants_lines()) {
    actions_.Send(
        protocol::Problem{ErrorCode::kSamplingFailed, "other threads were in CUDA calls"});
  }
  return Enter(Stage::kWatching);
}

Time Session::RetryAfter(Duration delay) {
  ++attempt_;
  retry_at_ = now_ + delay;
  return Enter(Stage::kRetreating);
}

Time Session::Retreat() {
  if (AreThreadsLeaving()) return Poll();
  return timeouts_ < limits::kStartAttempts ? Enter(Stage::kResting) : BeginStop();
}

Time Session::Rest() {
  SetBusy(false);
  if (now_ >= retry_at_) return Enter(Stage::kArming);
  actions_.Collect();
  return std::min(retry_at_, now_ + limits::kCollectInterval);
}

}  // namespace stackpoll::agent
