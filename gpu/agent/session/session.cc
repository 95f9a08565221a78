#include "gpu/agent/session/session.h"

#include <utility>

namespace stackpoll::agent {

Session::Session(Actions& actions, bool launched, const std::uint64_t& secret)
    : actions_(actions), launched_(launched), secret_(secret) {}

void Session::OnMessage(protocol::Message message) {
  if (auto* start = std::get_if<protocol::Start>(&message)) {
    if (start_ || start->answer != secret_) {
      actions_.HangUp();
      return OnHangUp();
    }
    start_ = std::move(*start);
    return;
  }
  if (std::holds_alternative<protocol::Stop>(message)) return OnHangUp();
  if (!loaded_) return;
  if (const auto* clear = std::get_if<protocol::Clear>(&message)) {
    cleared_ |= clear->attempt == attempt_;
  } else if (const auto* mark = std::get_if<protocol::Mark>(&message)) {
    mark_wanted_ = *mark;
  } else if (std::holds_alternative<protocol::StartCupti>(message)) {
    may_start_cupti_ = true;
  } else if (std::holds_alternative<protocol::Subscribe>(message)) {
    may_subscribe_ = true;
  } else if (std::holds_alternative<protocol::EndSampling>(message)) {
    switch_wanted_ = true;
  } else {
    actions_.Answer(message);
  }
}

void Session::OnFailure(protocol::Problem problem) {
  actions_.Send(std::move(problem));
  BeginStop();
}

Time Session::Step(Time now, const Facts& facts) {
  now_ = now;
  facts_ = facts;
  entering_ = !std::exchange(has_stepped_, true);
  if (entering_) entered_at_ = now;
  // Callbacks that are on must be counted, or the next session would misjudge lone exits.
  // A switch is brief, and may have marks in place.
  if (stage_ < Stage::kClosingToSwitch && stage_ != Stage::kArming) {
    if (facts.error) {
      OnFailure({*facts.error});
      return now;
    }
    if (stop_wanted_ && !(stage_ == Stage::kHandshake && entering_)) return BeginStop();
  }
  switch (stage_) {
    case Stage::kHandshake:
      return Handshake();
    case Stage::kAwaitingIdleGpu:
      return AwaitIdleGpu();
    case Stage::kAwaitingHold:
      return AwaitHold();
    case Stage::kArming:
      return Arm();
    case Stage::kWatching:
      return Watch();
    case Stage::kDrainingToStart:
      return DrainToStart();
    case Stage::kAwaitingQueueToStart:
      return AwaitQueueToStart();
    case Stage::kRetreating:
      return Retreat();
    case Stage::kResting:
      return Rest();
    case Stage::kClosingToSwitch:
      return CloseToSwitch();
    case Stage::kSwitching:
      return Switch();
    case Stage::kEndingTracing:
      return EndTracing();
    case Stage::kAwaitingWarmUp:
      return AwaitWarmUp();
    case Stage::kClosingGate:
      return CloseGate();
    case Stage::kDrainingToStop:
      return DrainToStop();
    case Stage::kAwaitingQueueToStop:
      return AwaitQueueToStop();
    case Stage::kAwaitingRecords:
      return AwaitRecords();
    case Stage::kSendingStopped:
      return FlushStopped();
    case Stage::kLingering:
      return Linger();
    case Stage::kReleasing:
      return Release();
    case Stage::kEnded:
      break;
  }
  return Time::max();
}

// A stage's time counts from its first step, since the actions before it may have taken long.
Time Session::Enter(Stage stage) {
  stage_ = stage;
  has_stepped_ = passed_ = false;
  return now_;
}

void Session::SetBusy(bool busy) {
  if (std::exchange(busy_, busy) != busy) actions_.Send(protocol::Busy{busy});
}

// The limit counts from when the first thread parks.
Session::Drain Session::AwaitDrain(Duration limit) const {
  if (!facts_.gate.closed) return Drain::kFailed;
  if (cleared_ && facts_.gate.drained()) return Drain::kDone;
  return now_ >= facts_.gate.parked_since.value_or(entered_at_) + limit ? Drain::kFailed
                                                                        : Drain::kPending;
}

// Switching PC sampling waits for all queued work, and no thread may be let go while it does. So
// it is switched only once that wait is known to be over: a kernel may need a parked thread.
Session::Drain Session::AwaitEmptyQueue(Duration limit) {
  Drain drain = AwaitDrain(limit);
  if (drain == Drain::kDone && !actions_.AreMarksReached()) {
    const bool late = now_ >= facts_.gate.parked_since.value_or(entered_at_) + limit;
    drain = late ? Drain::kFailed : Drain::kPending;
  }
  // Once the gate is open, their contexts can be destroyed.
  if (drain != Drain::kPending && std::exchange(marked_, false)) actions_.DropMarks();
  return drain;
}

}  // namespace stackpoll::agent
