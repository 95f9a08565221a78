#pragma once

#include <optional>

#include "gpu/agent/session/actions.h"

namespace stackpoll::agent {

// One profiler's session, from the handshake until CUPTI is off again. The order of the calls into
// CUPTI matters a great deal; docs/design/gpu-agent.md says what happens in other orders.
//
// It is a state machine: it never waits or reads a clock, and acts only through `Actions`.
class Session {
 public:
  enum class Stage {
    kHandshake,
    kAwaitingIdleGpu,  // Until the profiler says that CUPTI can start.
    kAwaitingHold,     // Until it says that the first subscription is safe.
    kArming,           // Driver callbacks are being turned on.
    kWatching,         // For new contexts. Collects, once one has been started.
    // The gate is closed for a new context.
    kDrainingToStart,
    kAwaitingQueueToStart,
    // That attempt has failed.
    kRetreating,
    kResting,
    // PC sampling is being turned off, and tracing goes on.
    kClosingToSwitch,
    kSwitching,
    // The stop.
    kEndingTracing,  // Ahead of PC sampling, if that cannot wait.
    kAwaitingWarmUp,
    kClosingGate,
    kDrainingToStop,
    kAwaitingQueueToStop,
    kAwaitingRecords,
    kSendingStopped,
    kLingering,  // PC sampling could not be turned off yet.
    kReleasing,
    kEnded,
  };

  // `launched` promises that the process has made no driver call but cuInit. `secret` is the
  // answer to the challenge, and must outlive the session.
  Session(Actions& actions, bool launched, const std::uint64_t& secret);

  // Events. Step() acts on them.
  void OnMessage(protocol::Message message);
  void OnHangUp() { stop_wanted_ = true; }
  void OnProcessExit() { stop_wanted_ = exiting_ = true; }
  // An action has thrown. Only before the stop.
  void OnFailure(protocol::Problem problem);

  // Does what is due. Returns when to call it again, unless an event or a change at the gate comes
  // first. Actions take time, so `facts` must be new for each call.
  Time Step(Time now, const Facts& facts);

  Stage stage() const { return stage_; }
  bool stopping() const { return stage_ >= Stage::kEndingTracing; }

 private:
  enum class Drain { kDone, kPending, kFailed };

  Time Enter(Stage stage);
  void SetBusy(bool busy);
  Drain AwaitDrain(Duration limit) const;
  Drain AwaitEmptyQueue(Duration limit);
  Time Poll() const { return now_ + std::chrono::milliseconds(2); }
  bool wants_lines() const { return start_ && start_->level == protocol::Level::kLines; }

  // In session_start.cc.
  Time Handshake();
  Time AwaitIdleGpu();
  Time StartCupti();
  Time AwaitHold();
  Time Subscribe();
  Time Arm();
  Time Watch();
  bool IsWarmingUp();
  Time DrainToStart();
  Time StartIfNoCaptureIsOpen();
  Time AwaitQueueToStart();
  Time StartContexts(Queue queue, bool sample);
  Time GiveUpAttempt();
  Time RetryAfter(Duration delay);
  Time Retreat();
  Time Rest();

  // In session_stop.cc.
  Time CloseToSwitch();
  Time Switch();
  Time BeginStop();
  Time EndTracing();
  Time AwaitWarmUp();
  Time CloseGate();
  Time DrainToStop();
  Time AwaitQueueToStop();
  Time AfterSamplingStopped();
  Time AfterFailedStop();
  Time AwaitRecords();
  Time SendStopped(bool lingering);
  Time FlushStopped();
  Time Linger();
  Time Release();
  bool AreThreadsLeaving();

  Actions& actions_;
  const bool launched_;
  const std::uint64_t& secret_;

  // Of the current step.
  Time now_;
  Facts facts_;

  // Of the current stage.
  Stage stage_ = Stage::kHandshake;
  bool entering_ = true;  // In its first step.
  bool has_stepped_ = false;
  Time entered_at_;
  bool marked_ = false;
  bool passed_ = false;

  // Set by events.
  std::optional<protocol::Start> start_;
  std::optional<protocol::Mark> mark_wanted_;
  bool may_start_cupti_ = false;
  bool may_subscribe_ = false;
  bool cleared_ = false;  // Whether every call in flight is a counted one.
  bool stop_wanted_ = false;
  bool exiting_ = false;
  bool switch_wanted_ = false;

  bool loaded_ = false;
  bool busy_ = true;
  std::uint32_t mark_number_ = 0;
  std::uint32_t attempt_ = 0;
  std::uint32_t timeouts_ = 0;      // Of attempts to start.
  std::uint32_t captures_met_ = 0;  // Attempts that an open capture has ended.
  std::uint32_t failed_stops_ = 0;
  bool lingering_ = false;
  bool sent_stopped_ = false;
  bool ends_early_ = false;
  Time next_collection_;
  Time retry_at_;
  Time stopped_at_;
};

}  // namespace stackpoll::agent
