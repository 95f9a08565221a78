#include "sampler/thread/thread_tracker.h"

#include <algorithm>

#include "process/permission.h"
#include "profile/waits.h"

namespace stackpoll {
namespace {

using namespace std::chrono_literals;
using Activity = ThreadWatch::Activity;

// A poll disturbs a thread, or the one that it talks to, for about this long.
constexpr Duration kPollError = 20us;
// The share of a thread's time that polls may put into the wrong state.
constexpr double kMostPollBias = 0.005;
constexpr Duration kLongestHarmlessWait = 50us;

// From a wake-up to a core that is idle.
constexpr Duration kUsualWakeUpWait = 5us;
constexpr double kNearlyAll = 0.99;
constexpr double kSpareRunnable = 4;

// By how many instants the polls may differ from the kernel's totals.
constexpr double kMostOwed = 3;
// The totals leave out the present turn on a core, or wait for one.
constexpr Duration kUsualTurn = 4ms;
// How many times as much while there is no stack to give a sleep.
constexpr double kPatienceForSleep = 2.5;

constexpr Duration kDormancy = 2s;

}  // namespace

ThreadTracker::ThreadTracker(const TargetPtr& target, pid_t tid, std::uint64_t serial,
                             CaptureSetting& setting, bool new_thread)
    : setting_(setting),
      watch_(target, tid, serial),
      account_(setting.gap, std::uniform_real_distribution<double>()(setting.random)),
      new_thread_(new_thread) {
  if (new_thread) new_until_ = known_since_ + std::min<Duration>(20 * setting.gap, 100ms);
  if (!new_thread) patient_until_ = known_since_ + 250ms;
}

bool ThreadTracker::IsDormant(Time now) const {
  return staying_ && !stream_ && !capture_ && stackless_.empty() && now - last_ran_ > kDormancy &&
         !ran_unseen_;
}

bool ThreadTracker::Observe(Snapshot& snapshot, const Timing& timing) {
  const std::uint64_t expected = std::exchange(next_instant_, timing.number + 1);
  if (!stackless_.empty()) GuessStackless(timing.now);
  if (stream_ && AnswerFromStream(snapshot, timing)) return true;
  const std::optional<Activity> activity = Poll(ThreadWatch::Copy::kNewOrLike);
  if (!activity) return false;
  const bool seen_awake = activity != Activity::kBlocked;
  const bool skipped = expected != 0 && expected != timing.number;
  if (seen_awake || (expected != 0 && !watch_.unchanged())) last_ran_ = timing.now;
  watch_.UpdateRates(timing.now);
  ran_unseen_ = (skipped && !watch_.unchanged()) || (ran_unseen_ && account_.awake_owed() >= 1);
  draws_ = ArePollsBiased(timing) || (skipped && !watch_.unchanged());
  account_.Update(watch_.counts(), draws_);

  // Being late changes little for a thread that neither sleeps nor has just begun.
  const bool changes = draws_ || (new_thread_ && timing.now - known_since_ < 100 * timing.queued);
  Request request{
      .snapshot = &snapshot,
      .guesses = changes && !watch_.unchanged() && timing.queued > kLongestHarmlessWait};
  // The account has that time as awake, and would give it to the work. A probe finds it by itself.
  const bool falling_asleep =
      draws_ && !seen_awake && watch_.was_falling_asleep() && !capture_ && !PerfServes();
  const bool awake = DrawAwake(seen_awake || falling_asleep);
  if (!awake && seen_awake) {
    Add(snapshot, CoreState::kBlocked, request.guesses ? asleep_.Guess() : asleep_.Take());
    // A probe can be made at any time, but other stacks must be taken when there is a chance.
    request.snapshot = nullptr;
    if (PerfServes()) return true;
  }
  const bool probe_waits = !awake && MaySwitchOften() && capture_ && !capture_->stops_thread();
  if (!probe_waits && JoinCapture(request, *activity)) return true;
  if (activity == Activity::kReleased) {
    Deliver(request, stopped_as_.value_or(RawStack{.copy = watch_.stack()}));
  } else if (seen_awake) {
    AnswerAwake(std::move(request), timing);
  } else if (awake && falling_asleep) {
    Add(snapshot, CoreState::kRunning,
        {.copy = watch_.stack(), .doubt = request.guesses ? Doubt::kGuessed : Doubt::kNone});
  } else if (awake) {
    if (watch_.stack() && !request.guesses) asleep_.Put({.copy = watch_.stack()});
    AnswerDrawnAwake(std::move(request));
  } else {
    AnswerAsleep(std::move(request));
  }
  return true;
}

bool ThreadTracker::Inspect(Snapshot& snapshot) {
  const std::optional<Activity> activity = Poll(ThreadWatch::Copy::kNew);
  if (!activity) return false;
  Request request{.snapshot = &snapshot, .state = CoreState::kRunning, .inspects = true};
  if (JoinCapture(request, *activity)) return true;
  if (activity == Activity::kBlocked) {
    AnswerAsleep(std::move(request));
  } else if (activity == Activity::kReleased) {
    Deliver(request, {.copy = watch_.stack()});
  } else if (!StartCapture(request)) {
    Deliver(request, {.doubt = Doubt::kGuessed});
  }
  return true;
}

// Nothing if the thread is out of reach.
std::optional<Activity> ThreadTracker::Poll(ThreadWatch::Copy copy) {
  const Activity activity = watch_.Poll(copy);
  if (activity != Activity::kGone && activity != Activity::kUnreadable) return activity;
  // The files of a thread that is exiting belong to root, and are refused like a non-dumpable
  // one's.
  if (activity == Activity::kUnreadable && watch_.target().process.HasMemory(watch_.identity().tid))
    watch_.target().lost_access = true;
  return std::nullopt;
}

bool ThreadTracker::ArePollsBiased(const Timing& timing) const {
  return watch_.rates().sleeps * Seconds(kPollError + timing.usually_queued) > kMostPollBias;
}

// The rates of a new thread are not known yet, but one that has slept already may do so often.
bool ThreadTracker::MaySwitchOften() const {
  return draws_ || (Clock::now() < new_until_ && asleep_.has_any());
}

// The poll's word stands until it has put too many instants on one side.
bool ThreadTracker::DrawAwake(bool seen_awake) {
  const double owed = account_.awake_owed();
  // A thread that was found to have run unseen gets those instants now.
  const bool in_arrears = !draws_ && !seen_awake && owed >= 1 && ran_unseen_;
  if (!draws_ && !in_arrears) return seen_awake;
  bool awake = seen_awake || in_arrears;
  if (draws_ && !watch_.unchanged()) {
    const double most = std::max(kMostOwed, Seconds(kUsualTurn) / Seconds(setting_.gap));
    if (owed >= (ran_unseen_ ? 1 : most)) awake = true;
    // Polls can miss all of its sleeps. The state must be right even so, though it has no stack.
    if (owed < -most * (asleep_.has_any() ? 1 : kPatienceForSleep)) awake = false;
  }
  if (awake) account_.CountAwake();
  return awake;
}

void ThreadTracker::AnswerAsleep(Request request) {
  request.state = CoreState::kBlocked;
  if (!capture_ && MayStop() && watch_.WantsStop() && StartCapture(request)) return;
  RawStack stack{.copy = watch_.stack(),
                 .doubt = request.guesses || !watch_.stack() ? Doubt::kGuessed : Doubt::kNone};
  // It would pass for the earlier callback of an event loop, still going on.
  if (watch_.has_earlier_stack() && stack.copy->python && stack.copy->python->doing.callback != 0)
    stack.skidded_to = stack.copy->copied_at;
  if (request.inspects) return Deliver(request, stack);
  if (stack.copy && !request.guesses) asleep_.NoteUsed(stack);
  asleep_.NoteDoubtful(stack);
  const bool stays = stack.doubt == Doubt::kNone && !stack.skidded_to;
  if (stays && staying_ == stack.copy && waits_.Read(watch_, stack.copy) == last_wait_) {
    request.snapshot->has_staying = true;
  } else {
    Add(*request.snapshot, CoreState::kBlocked, stack, stays);
  }
}

void ThreadTracker::AnswerAwake(Request request, const Timing& timing) {
  // Several instants in a row would get one moment's stack.
  if (timing.overdue && awake_.has_any()) return Deliver(request, awake_.Guess());
  request.faulting = watch_.target().faults_often && watch_.IsFaulting();
  if (watch_.hints()->runs_python) {
    request.python = python_.ReadNow(watch_, MayStop());
    if (!request.python->wants_capture)
      return Deliver(request, python_.Alone(*request.python, watch_));
  } else if (request.snapshot != nullptr && draws_ && PerfServes() && asleep_.has_any()) {
    return AnswerDrawnAwake(std::move(request));
  }
  if (StartCapture(request)) return;
  RawStack stack = request.python ? python_.Alone(*request.python, watch_) : RawStack{};
  stack.doubt = Doubt::kGuessed;
  Deliver(request, std::move(stack));
}

// The account has it awake, wherever the poll found it.
void ThreadTracker::AnswerDrawnAwake(Request request) {
  const bool probes = draws_ && PerfServes();
  if (std::optional<RawStack> unused = probes ? std::nullopt : awake_.TakeUnused())
    return Add(*request.snapshot, TakeStateAtWork(), std::move(*unused));

  const bool runnable = account_.TakeRunnable();
  request.state = runnable ? CoreState::kRunnable : CoreState::kRunning;
  // A wait for a core follows a sleep, and has its stack, or else a preemption at any line.
  const ThreadWatch::Rates& rates = watch_.rates();
  const double after_sleep = rates.sleeps > kNearlyAll * rates.runs
                                 ? 1
                                 : Seconds(kUsualWakeUpWait) / Seconds(account_.mean_wait() + 1ns);
  if (runnable && asleep_.has_any()) {
    RawStack stack = asleep_.Guess();
    if (std::uniform_real_distribution<double>()(setting_.random) < after_sleep)
      stack.doubt = Doubt::kNone;
    if (stack.doubt == Doubt::kNone || !probes)
      return Add(*request.snapshot, CoreState::kRunnable, std::move(stack));
  }
  if (probes) request.guesses = runnable;
  if (probes && StartCapture(request)) return;
  Add(*request.snapshot, *request.state, request.guesses ? awake_.Guess() : awake_.Take());
}

// Where the account draws the states, wake-ups come first for its runnable instants.
CoreState ThreadTracker::TakeStateAtWork() {
  const bool runnable =
      account_.TakeStoppedAtWork() || account_.TakeRunnable(draws_ ? kSpareRunnable : 1);
  return runnable ? CoreState::kRunnable : CoreState::kRunning;
}

// For a stack that was taken for this request.
void ThreadTracker::Deliver(const Request& request, RawStack stack, bool waking) {
  if (request.inspects) {
    request.snapshot->threads.push_back({watch_.identity(), *request.state, std::move(stack)});
    return;
  }
  if (waking && !request.state) return DeliverWaking(request, std::move(stack));
  if (request.guesses) stack.doubt = Doubt::kGuessed;
  stack.faulting = request.faulting;
  const bool sound = stack.copy && stack.doubt != Doubt::kGuessed && !waking;
  if (!sound) awake_.NoteDoubtful(stack);
  if (request.snapshot == nullptr) {
    if (sound) awake_.Put(stack);
    return;
  }
  if (sound) awake_.NoteUsed(stack);
  Add(*request.snapshot, request.state ? *request.state : TakeStateAtWork(), std::move(stack));
}

// We find a thread just woken more often than it is, since it may be waiting for our core, or have
// been woken with our timer. So it counts as awake only if the account needs that. If `stack` is in
// doubt, the thread may also be at work that has made no call since its wait.
void ThreadTracker::DeliverWaking(const Request& request, RawStack stack) {
  awake_.NoteDoubtful(stack);
  if (request.snapshot == nullptr) return asleep_.Put({.copy = stack.copy});
  CoreState state = CoreState::kRunning;
  if (draws_ ? account_.awake_owed() < 0 : stack.doubt == Doubt::kNone) state = CoreState::kBlocked;
  if ((!draws_ || state == CoreState::kRunning) && account_.TakeRunnable())
    state = CoreState::kRunnable;
  if (draws_ && state == CoreState::kBlocked) account_.CountAwake(-1);
  // Time on a core is seldom that of waking up.
  stack.doubt = request.guesses || state == CoreState::kRunning ? Doubt::kGuessed : Doubt::kNone;
  Add(*request.snapshot, state, std::move(stack));
}

void ThreadTracker::Add(Snapshot& snapshot, CoreState state, RawStack stack, bool stays) {
  staying_ = stays ? stack.copy : nullptr;
  if (watch_.hints()->runs_python) watch_.RefreshName(Clock::now());
  // A process can exec such a program at any time.
  if (!stack.copy && !stack.python &&
      IsOfOtherArchitecture(watch_.target().process, watch_.identity().tid))
    watch_.target().lost_access = watch_.target().of_other_architecture = true;
  const bool lacks_stack = !stack.copy && !stack.python &&
                           (state != CoreState::kBlocked || (draws_ && !asleep_.has_any()));
  if (lacks_stack && !new_thread_) {
    stack = GuessFor(state);
    if (!stack.copy && Clock::now() < patient_until_) {
      ++snapshot.awaited;
      stackless_.emplace_back(&snapshot, state);
      return;
    }
  }
  if (draws_ && state == CoreState::kRunning && stack.copy && !stack.copy->by_kernel &&
      !watch_.hints()->runs_python)
    stack = call_excess_.Balance(stack, watch_.HasBlockedAt(stack.copy->registers.pc()),
                                 [&] { return call_excess_.ShareInKernel(watch_); });
  last_wait_ = state == CoreState::kBlocked ? waits_.Read(watch_, stack.copy) : Wait{};
  // A lock may have changed hands since an instant that is answered late.
  Wait wait = last_wait_;
  if (wait.kind == wait_kind::kLock || wait.kind == wait_kind::kStopped) {
    urgent_wait_at_ = Clock::now();
    if (urgent_wait_at_ - snapshot.time > kMaxLateness) wait.party = last_wait_.party = 0;
  }
  snapshot.threads.push_back({watch_.identity(), state, std::move(stack), stays, wait,
                              watch_.counts().runs, TakeBlur(state)});
}

// Each sleep can put as much time on the wrong stack as it takes to start and stop a timer. The
// next sample on a core bears that.
double ThreadTracker::TakeBlur(CoreState state) {
  constexpr double kMostOwedBlur = 4;
  const double of_instant = watch_.rates().sleeps * Seconds(setting_.timer_cost);
  blur_owed_ = std::min(blur_owed_ + of_instant, kMostOwedBlur);
  const double blur = state == CoreState::kRunning ? std::min(blur_owed_, 1.0) : 0;
  blur_owed_ -= blur;
  return blur;
}

RawStack ThreadTracker::GuessFor(CoreState state) const {
  if (state == CoreState::kBlocked) return asleep_.Guess();
  return stream_ && stream_->Guess().copy ? stream_->Guess() : awake_.Guess();
}

void ThreadTracker::GuessStackless(Time now) {
  std::erase_if(stackless_, [&](const auto& waiting) {
    const auto& [snapshot, state] = waiting;
    RawStack stack = GuessFor(state);
    if (!stack.copy && now < patient_until_) return false;
    --snapshot->awaited;
    snapshot->threads.push_back({watch_.identity(), state, std::move(stack)});
    return true;
  });
}

void ThreadTracker::Rest() {
  CloseStream();
  Collect();
  account_.Skip();
  if (capture_ && !capture_->stops_thread()) DropProbe();
}

void ThreadTracker::Abandon() {
  CloseStream();
  Settle(std::nullopt);
  GuessStackless(Time::max());
}

std::unique_ptr<Capture> ThreadTracker::Retire() {
  Collect();
  Abandon();
  Recall();
  return capture_ && capture_->stops_thread() ? std::move(capture_) : nullptr;
}

}  // namespace stackpoll
