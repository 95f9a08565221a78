// The part of ThreadTracker that takes one stack at a time, by a stop or a probe.
#include <algorithm>

#include "process/system_calls.h"
#include "sampler/perf/perf_probe.h"
#include "sampler/ptrace/stop_capture.h"
#include "sampler/thread/thread_tracker.h"

namespace stackpoll {
namespace {

// A thread that is starved of a core must not keep everything else from being saved.
constexpr Duration kLongestCapture = std::chrono::seconds(2);

// Of a thread's time awake.
constexpr double kCrowded = 0.35;
constexpr double kMostSwitchHzForProbes = 45'000;

// In microseconds of CPU time. A probe's timer repeats until we close it, so it must leave the
// thread most of its time. The spread lets it fall at any phase of a short cycle.
constexpr double kShortestProbeUs = 100;
constexpr double kLongestProbeUs = 300;

}  // namespace

bool ThreadTracker::MayStop() const {
  return setting_.may_stop && Clock::now() >= watch_.target().may_stop_from;
}

// A stop lands sooner than a probe, copies any stack whole, and has Python's frames too.
bool ThreadTracker::PrefersStop() const {
  // A probe cannot see where a thread waits for a core, and its timer slows every switch.
  const ThreadWatch::Rates& rates = watch_.rates();
  const bool crowded = Clock::now() < restless_until_ &&
                       (rates.queued > kCrowded || rates.runs > kMostSwitchHzForProbes);
  return setting_.may_stop && (crowded || !setting_.has_perf || watch_.hints()->beyond_perf ||
                               watch_.hints()->runs_python || Clock::now() < new_until_);
}

// False if there is no way to get its stack.
bool ThreadTracker::StartCapture(Request& request) {
  const bool blocked = request.state == CoreState::kBlocked;
  if (!blocked && setting_.has_perf && !(PrefersStop() && MayStop())) {
    const double us = std::uniform_real_distribution<double>(
        kShortestProbeUs,
        MaySwitchOften() ? kLongestProbeUs : kShortestProbeUs + 1)(setting_.random);
    if (Await(StartProbe(watch_, FromSeconds(us / 1e6), overdue_probes_, setting_.wakers), request))
      return true;
  }
  if (!MayStop() || (!blocked && watch_.is_asleep())) return false;
  if (std::optional<RawStack> stand_in = blocked ? std::nullopt : watch_.StandInForStop()) {
    Deliver(request, std::move(*stand_in), true);
    return true;
  }
  if (!Await(StartStop(watch_, blocked), request)) return false;
  woke_it_ = blocked;
  return true;
}

bool ThreadTracker::Await(std::unique_ptr<Capture> capture, Request& request) {
  if (!capture) return false;
  capture_ = std::move(capture);
  Enlist(request);
  return true;
}

void ThreadTracker::Enlist(Request& request) {
  if (requests_.empty()) awaited_since_ = Clock::now();
  if (request.snapshot != nullptr) ++request.snapshot->awaited;
  if (!request.inspects) staying_.reset();
  requests_.push_back(std::move(request));
}

// A thread that is inside a long system call, or waits for a core, is captured late. Its user stack
// cannot change until then, so that one capture serves every instant in between. Returns false if
// the request is still to be answered.
bool ThreadTracker::JoinCapture(Request& request, ThreadWatch::Activity activity) {
  if (!capture_) return false;
  const bool asleep =
      activity == ThreadWatch::Activity::kBlocked && capture_->Poll() == Capture::Status::kWaiting;
  if (asleep && (in_call_ || woke_it_)) request.state = CoreState::kBlocked;
  if (in_call_) {
    Deliver(request, {.copy = in_call_});
    return true;
  }
  // The account has it awake, and the probe will find it so when it next runs.
  const bool probe_waits = draws_ && !request.inspects && !capture_->stops_thread();
  // If the capture is ready, what /proc showed may be our own stop.
  if (!asleep || woke_it_ || probe_waits) {
    if (woke_it_) request.state = CoreState::kBlocked;
    Enlist(request);
    return true;
  }
  // It fell asleep before a probe fired, or uninterruptibly before a stop landed. Waiting for that
  // would hold up all later snapshots.
  Settle(watch_.stack() ? std::optional{Captured{.stack = watch_.stack()}} : std::nullopt,
         Doubt::kGuessed);
  if (!capture_->stops_thread()) {
    capture_.reset();
    return false;
  }
  request.state = CoreState::kBlocked;
  Deliver(request, {.copy = watch_.stack()});
  return true;
}

void ThreadTracker::Collect() {
  if (!capture_) return;
  const Capture::Status status = capture_->Poll();
  if (status == Capture::Status::kWaiting) {
    if (Clock::now() >= CaptureDeadline()) Settle(std::nullopt);
    return;
  }
  std::optional<Captured> captured;
  if (status == Capture::Status::kReady)
    captured = capture_->Take(watch_, *watch_.target().space.current());
  const bool followed = captured && capture_->FollowCall();
  const bool stopped = captured && capture_->stops_thread();
  // Once released, the thread may take our core.
  const Time released = Clock::now();
  if (!followed) capture_.reset();
  in_call_ = followed ? captured->stack : nullptr;
  recalled_ = false;

  // The thread runs again by now.
  if (stopped) {
    watch_.LearnPythonCalls();
    account_.Update(watch_.counts(), draws_);
    if (draws_ && !woke_it_) account_.AddStop(released - captured->held_from, !captured->waking);
  }
  const bool drawn = stopped && !requests_.empty() && call_excess_.IsExcess(*captured, watch_);
  if (captured && !stopped) {
    SettleProbe(*captured);
  } else {
    Settle(captured, drawn ? Doubt::kDrawnToCall : Doubt::kNone);
  }
  woke_it_ = false;
}

// A probe's timer is started whenever its thread wakes, and counts the time that this takes. The
// thread has no such time while it is not probed, so that many overdue probes stand for nothing.
void ThreadTracker::SettleProbe(const Captured& probe) {
  constexpr double kMostOwed = 4;
  if (!asleep_.has_any() || watch_.hints()->runs_python ||
      std::ranges::any_of(requests_, &Request::inspects)) {
    return Settle(probe);
  }
  const double starting = watch_.rates().sleeps * Seconds(setting_.timer_cost) / 2;
  // A thread that sets a timer for each sleep is spared that cost in return.
  if (starting > 0 && !IsSleep(watch_.call().number))
    own_cost_owed_ += starting / (starting + watch_.rates().on_core);
  own_cost_owed_ = std::min(own_cost_owed_, kMostOwed);
  if (!probe.overdue) return Settle(probe);
  if (own_cost_owed_ < 0.5 || !awake_.has_any())
    return Settle(Captured{.stack = asleep_.Guess().copy}, Doubt::kReused);
  --own_cost_owed_;
  const RawStack other = awake_.Take();
  Settle(Captured{.stack = other.copy}, other.doubt);
}

// It would otherwise see the thread whenever that next runs.
void ThreadTracker::DropProbe() {
  Collect();
  Settle(std::nullopt);
  capture_.reset();
}

Time ThreadTracker::CaptureDeadline() const {
  return requests_.empty() ? Time::max() : awaited_since_ + kLongestCapture;
}

void ThreadTracker::Settle(const std::optional<Captured>& captured, Doubt doubt) {
  std::optional<RawStack> stack;
  for (Request& request : std::exchange(requests_, {})) {
    if (request.snapshot != nullptr) --request.snapshot->awaited;
    if (captured && request.inspects) {
      Deliver(request, {.copy = captured->stack});
      continue;
    }
    if (!stack && captured && request.python && doubt != Doubt::kGuessed)
      stack = python_.Join(*request.python, *captured, watch_);
    if (!stack && captured) stack = RawStack{.copy = captured->stack, .doubt = doubt};
    if (stack) {
      Deliver(request, *stack, captured->waking);
      continue;
    }
    // If it has exited, it has not been seen where it was at the instant.
    RawStack unknown = request.python ? python_.Alone(*request.python, watch_) : RawStack{};
    unknown.doubt = Doubt::kGuessed;
    if (!request.inspects || watch_.target().process.HasMemory(watch_.identity().tid))
      Deliver(request, std::move(unknown));
  }
  stopped_as_ = stack && stack->python ? stack : std::nullopt;
}

void ThreadTracker::Recall() {
  if (in_call_ && !std::exchange(recalled_, true)) capture_->Recall();
}

}  // namespace stackpoll
