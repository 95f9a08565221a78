// A session's stages from a request to stop, or to end PC sampling, until that is done.
#include <utility>

#include "gpu/agent/session/session.h"
#include "gpu/agent/session/session_limits.h"

namespace stackpoll::agent {

// The calls in flight may be long waits, which are no reason to hold a thread or a sample.
Time Session::CloseToSwitch() {
  if (entering_) {
    actions_.Move(GateMove::kCloseAfterCurrentCalls);
    return now_;
  }
  if (facts_.gate.closed) {
    SetBusy(true);
    return Enter(Stage::kSwitching);
  }
  if (now_ < entered_at_ + limits::kCurrentCalls && !stop_wanted_) return Poll();
  actions_.Move(GateMove::kOpen);
  return Enter(Stage::kWatching);
}

Time Session::Switch() {
  if (!marked_ && AwaitDrain(limits::kSwitch) == Drain::kDone) {
    actions_.MarkSampledContexts();
    marked_ = true;
  }
  const Drain drain = marked_ ? AwaitEmptyQueue(limits::kSwitch) : AwaitDrain(limits::kSwitch);
  if (drain == Drain::kPending) return Poll();
  if (drain == Drain::kDone) {
    actions_.StopSampling();
    actions_.IgnoreFunctions();
    actions_.IgnoreResources();
    start_->level = protocol::Level::kKernels;
  }
  actions_.Move(GateMove::kOpen);
  return Enter(Stage::kWatching);
}

Time Session::BeginStop() {
  using protocol::ErrorCode;
  ends_early_ = !stop_wanted_;
  if (std::exchange(marked_, false)) actions_.DropMarks();
  if (!facts_.tracing && !facts_.error && stage_ > Stage::kArming) {
    if (facts_.gate.captures > 0 || captures_met_ > 0) {
      actions_.Send(protocol::Problem{ErrorCode::kCaptureNeverEnded});
    } else if (timeouts_ > 0) {
      actions_.Send(protocol::Problem{ErrorCode::kGateTimedOut});
    }
  }
  SetBusy(true);
  if (loaded_) {
    actions_.BeginStop();
    actions_.Move(GateMove::kIgnoreNewContexts);
  }
  return Enter(Stage::kEndingTracing);
}

// It does not wait for PC sampling to stop, which may take as long as a kernel runs. Calls that
// wait for that kernel stay in flight.
Time Session::EndTracing() {
  if (!loaded_) {
    stopped_at_ = now_;
    return SendStopped(false);
  }
  if (entering_ && facts_.tracing_must_end) {
    actions_.Move(GateMove::kClose);
    return now_;
  }
  if (!entering_) {
    if (AwaitDrain(limits::kLaterStop) == Drain::kPending) return Poll();
    actions_.DisableTracing();
    actions_.Move(GateMove::kOpen);
  }
  return Enter(lingering_ ? Stage::kLingering : Stage::kAwaitingWarmUp);
}

// Stopping before the launch that was parked for the start has run would leave it to be traced and
// not sampled, after which CUPTI can never sample that kernel's PCs.
Time Session::AwaitWarmUp() {
  const Gate::Status& gate = facts_.gate;
  if (facts_.sampling && gate.expecting_warm_up && gate.warming_up == 0 && !gate.closed &&
      now_ < entered_at_ + limits::kWarmUp) {
    return Poll();
  }
  return facts_.tracing ? Enter(Stage::kClosingGate) : AfterSamplingStopped();
}

Time Session::CloseGate() {
  if (entering_) {
    actions_.Move(GateMove::kCloseAfterCurrentCalls);
    return now_;
  }
  if (!facts_.gate.closed && now_ < entered_at_ + limits::kCurrentCalls) return Poll();
  return Enter(Stage::kDrainingToStop);
}

// Tracing alone can be turned off while calls are in flight. A wait that ends first is one more
// kernel with a record, but not worth holding threads for long.
Time Session::DrainToStop() {
  const Duration first_limit = facts_.sampling ? limits::kFirstStop : limits::kFirstStart;
  const Drain drain = AwaitDrain(lingering_ ? limits::kLaterStop : first_limit);
  if (drain == Drain::kPending) return Poll();
  if (!facts_.sampling) {
    if (drain == Drain::kDone) actions_.CheckRecordOwner();
    return AfterSamplingStopped();
  }
  if (drain == Drain::kFailed) return AfterFailedStop();
  actions_.MarkSampledContexts();
  marked_ = true;
  return Enter(Stage::kAwaitingQueueToStop);
}

Time Session::AwaitQueueToStop() {
  const Drain drain = AwaitEmptyQueue(lingering_ ? limits::kLaterStop : limits::kFirstStop);
  if (drain == Drain::kPending) return Poll();
  if (drain == Drain::kFailed) return AfterFailedStop();
  actions_.StopSampling();
  actions_.CheckRecordOwner();
  return AfterSamplingStopped();
}

Time Session::AfterSamplingStopped() {
  lingering_ = false;
  actions_.DisableTracing();
  // A launch while resource callbacks are on makes later PC sampling impossible, unless an earlier
  // launch was sampled.
  if (facts_.gate.expecting_warm_up && wants_lines()) actions_.IgnoreResources();
  actions_.Move(GateMove::kOpen);
  return Enter(sent_stopped_ ? Stage::kReleasing : Stage::kAwaitingRecords);
}

Time Session::AfterFailedStop() {
  lingering_ = true;
  actions_.Move(GateMove::kOpen);
  retry_at_ = now_ + limits::RetryDelay(failed_stops_++);
  stopped_at_ = now_;
  return sent_stopped_ ? Enter(Stage::kLingering) : SendStopped(true);
}

// A forced flush of unfinished records leaks GPU memory; see Tracer::CollectAll.
Time Session::AwaitRecords() {
  if (entering_) {
    stopped_at_ = now_;
  } else if (!facts_.open_records || exiting_ || now_ >= entered_at_ + limits::kOpenRecords) {
    return SendStopped(false);
  }
  actions_.Collect();
  return entering_ ? now_ : Poll();
}

Time Session::SendStopped(bool lingering) {
  protocol::Stopped stopped{.time_ns = MonotonicNs(stopped_at_), .lingering = lingering};
  if (loaded_) {
    const std::optional<std::int64_t> untimed_from_ns = actions_.CollectAll();
    // What the GPU does after an early end is unknown too.
    stopped.work_unfinished = untimed_from_ns || ends_early_;
    stopped.time_ns = untimed_from_ns.value_or(stopped.time_ns);
  }
  sent_stopped_ = true;
  actions_.Send(stopped);
  return Enter(Stage::kSendingStopped);
}

Time Session::FlushStopped() {
  const Time limit = entered_at_ + limits::kLastMessage;
  if (facts_.unsent && now_ < limit) return limit;
  actions_.HangUp();
  if (!loaded_) return Enter(Stage::kEnded);
  return Enter(lingering_ ? Stage::kLingering : Stage::kReleasing);
}

Time Session::Linger() {
  if (exiting_) return Enter(Stage::kReleasing);
  if (facts_.tracing_must_end) return Enter(Stage::kEndingTracing);
  if (now_ >= retry_at_) return Enter(Stage::kClosingGate);
  // CUPTI's buffers grow unless they are emptied.
  if (now_ >= next_collection_) {
    next_collection_ = now_ + limits::kCollectInterval;
    actions_.Collect();
  }
  return std::min(retry_at_, next_collection_);
}

Time Session::Release() {
  if (AreThreadsLeaving()) return Poll();
  if (!lingering_) actions_.Unsubscribe();
  return Enter(Stage::kEnded);
}

// Disarms the gate at a stage's first step.
bool Session::AreThreadsLeaving() {
  if (entering_) actions_.Move(GateMove::kDisarm);
  return facts_.gate.parked > 0 && now_ < entered_at_ + limits::kLeaving;
}

}  // namespace stackpoll::agent
