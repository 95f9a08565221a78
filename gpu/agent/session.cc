#include "gpu/agent/session.h"

#include <algorithm>
#include <array>
#include <list>
#include <thread>

#include "gpu/agent/driver.h"

namespace stackpoll::agent {
namespace {

using namespace std::chrono_literals;
using protocol::Level;
using protocol::Trouble;

constexpr Duration kCollectInterval = 100ms;
constexpr Duration kGreetingLimit = 5s;
constexpr std::uint32_t kMaxStartAttempts = 3;

// How long threads may stay parked while calls and kernels finish. Attempts to start double it.
// Attempts to stop may go on for as long as the target runs, so all but the first cost next to
// nothing.
constexpr Duration kFirstStartLimit = 500ms;
constexpr Duration kFirstStopLimit = 2s;
constexpr Duration kLaterStopLimit = 100ms;

// How long to wait, with the gate open, for the calls that are in flight at an attempt to stop.
constexpr Duration kCurrentCallsLimit = 2s;

Duration RetryDelay(std::uint32_t failures) { return 500ms * (1U << std::min(failures, 6U)); }

}  // namespace

Session::Session(UniqueFd socket, bool launched, std::function<void()> register_exit_handler)
    : channel_(std::move(socket)),
      launched_(launched),
      register_exit_handler_(std::move(register_exit_handler)) {}

void Session::OnProcessExit() {
  exiting_ = true;
  wakeup_.Signal();
}

bool Session::stopping() const { return stop_received_ || exiting_ || !channel_.open(); }

void Session::Wait(Time deadline) {
  std::array<pollfd, 2> events{{channel_.poll_request(), {wakeup_.fd(), POLLIN, 0}}};
  const timespec timeout = TimeoutUntil(deadline);
  ppoll(events.data(), events.size(), &timeout, nullptr);
  wakeup_.Clear();
  while (std::optional<protocol::Message> message = channel_.Receive()) {
    if (auto* start = std::get_if<protocol::Start>(&*message)) start_ = std::move(*start);
    if (auto* clear = std::get_if<protocol::Clear>(&*message))
      cleared_ |= clear->attempt == attempt_;
    stop_received_ |= std::holds_alternative<protocol::Stop>(*message);
  }
}

void Session::SendMail() {
  if (hooks_ == nullptr) return;
  for (const protocol::Message& message : hooks_->mailbox().Take()) channel_.Send(message);
}

void Session::SetBusy(bool busy) {
  if (std::exchange(busy_, busy) != busy) channel_.Send(protocol::Busy{busy});
}

void Session::Collect() {
  hooks_->pc_sampler().Collect();
  hooks_->tracer().Collect();
  hooks_->CollectSlowCalls();
  SendMail();
}

bool Session::Open() {
  channel_.Send(protocol::Hello{});
  const Time limit = Clock::now() + kGreetingLimit;
  while (!start_ && !stopping() && Clock::now() < limit) Wait(limit);
  try {
    if (start_ && !stopping()) {
      hooks_ = &Hooks::Get(start_->cupti_paths);
      hooks_->mailbox().SetOpen(true);
      if (start_->may_have_endless_kernel && !hooks_->has_subscribed()) AwaitWorkInFlight();
      hooks_->Subscribe();
      Arm();
      return true;
    }
  } catch (const Failure& failure) {
    channel_.Send(failure.problem());
  }
  Finish();
  return false;
}

// The first cuptiSubscribe in a process waits for the kernels that are running, and blocks launches
// and copies meanwhile. A kernel that waits for one of those would hang the target for good. The
// check can ruin a stream capture, so it is made only when the GPU is too busy for one to be
// likely.
void Session::AwaitWorkInFlight() {
  register_exit_handler_();
  WorkInFlight work;
  const Time patience = Clock::now() + 500ms;
  while (!work.Finished()) {
    if (stopping()) throw Failure(Trouble::kKernelNeverEnded, "");
    SetBusy(Clock::now() < patience);
    Wait(Clock::now() + (busy_ ? 1ms : 20ms));
  }
  SetBusy(true);
}

void Session::Run() {
  try {
    Serve();
  } catch (const Failure& failure) {
    channel_.Send(failure.problem());
  } catch (const std::exception& error) {
    channel_.Send(protocol::Problem{Trouble::kTracingFailed, error.what()});
  }
  Finish();
}

void Session::Arm() {
  retry_at_.reset();
  cleared_ = launched_ && attempt_ == 0;
  hooks_->gate().Arm([this] { wakeup_.Signal(); });
  hooks_->WatchDriverCalls(true);
  if (!cleared_) channel_.Send(protocol::Armed{attempt_});
}

void Session::Serve() {
  Time next_collection = Clock::now() + kCollectInterval;
  while (!stopping() && attempt_ < kMaxStartAttempts) {
    if (retry_at_ && Clock::now() >= *retry_at_) Arm();
    const Gate::Status gate = hooks_->gate().status();
    SetBusy(gate.closed || gate.parked > 0 || gate.warming_up > 0);
    if (gate.closed) {
      StartNewContexts();
      continue;
    }
    if (Clock::now() >= next_collection) {
      next_collection = Clock::now() + kCollectInterval;
      if (!busy_) Collect();
    }
    Wait(next_collection);
  }
  if (attempt_ > 0 && !hooks_->tracer().started()) throw Failure(Trouble::kGateTimedOut, "");
}

// The limit counts from when the first thread parks.
bool Session::AwaitDrain(Duration limit, const std::function<bool()>& also) {
  const Time began = Clock::now();
  for (;;) {
    const Gate::Status gate = hooks_->gate().status();
    if (!gate.closed) return false;
    if (cleared_ && gate.drained() && (!also || also())) return true;
    const Time now = Clock::now();
    if (now >= gate.parked_since.value_or(began) + limit) return false;
    Wait(now + 2ms);
  }
}

void Session::StartNewContexts() {
  if (!AwaitDrain(kFirstStartLimit * (1U << attempt_))) return RetreatFromStart();
  if (stopping()) return;
  if (!hooks_->tracer().started()) hooks_->tracer().Start();
  for (void* context : hooks_->gate().TakeNewContexts()) {
    StartContext(static_cast<CUcontext>(context));
  }
  hooks_->WatchResources(!hooks_->pc_sampler().contexts().empty());
  hooks_->gate().ExpectWarmUp();
  register_exit_handler_();
  SendMail();
  hooks_->gate().Open();
}

void Session::StartContext(CUcontext context) {
  const Cupti& cupti = hooks_->cupti();
  std::uint32_t id = 0;
  // A thread's current context can be one that has been destroyed.
  if (cupti.cuptiGetDeviceId(context, &id) != CUPTI_SUCCESS) return;
  protocol::Device device = DescribeDevice(id);
  device.from_the_start = launched_ && attempt_ == 0;
  try {
    if (start_->level == Level::kLines) {
      hooks_->pc_sampler().Start(context, id);
      device.level = Level::kLines;
    }
  } catch (const Failure& failure) {
    hooks_->mailbox().Post(failure.problem());
  }
  hooks_->mailbox().Post(std::move(device));
}

void Session::RetreatFromStart() {
  if (hooks_->tracer().started()) {
    // A further context: it is traced like the others, but goes without PC samples.
    hooks_->gate().TakeNewContexts();
    hooks_->gate().Open();
    channel_.Send(protocol::Problem{Trouble::kSamplingFailed, "other threads were in CUDA calls"});
    return;
  }
  // Launches that pass with callbacks on, before PC sampling is, make all later samples nameless.
  hooks_->WatchDriverCalls(false);
  LetParkedThreadsLeave();
  retry_at_ = Clock::now() + RetryDelay(attempt_);
  ++attempt_;
}

void Session::Finish() {
  SetBusy(true);
  bool stopped = TryToStopSampling(kFirstStopLimit);
  SayStopped(!stopped);
  if (hooks_ == nullptr) return;
  for (std::uint32_t failures = 0; !stopped && !exiting_; ++failures) {
    hooks_->gate().Open();
    // CUPTI's buffers grow unless they are emptied.
    for (const Time retry = Clock::now() + RetryDelay(failures);
         !exiting_ && Clock::now() < retry;) {
      Wait(Clock::now() + kCollectInterval);
      Collect();
    }
    stopped = TryToStopSampling(kLaterStopLimit);
  }
  LetParkedThreadsLeave();
  if (!stopped) return;
  hooks_->tracer().Stop();
  hooks_->Unsubscribe();
}

// On success the gate stays closed.
bool Session::TryToStopSampling(Duration limit) {
  if (hooks_ == nullptr) return true;
  hooks_->gate().IgnoreNewContexts();
  if (!hooks_->tracer().started()) return true;
  hooks_->gate().CloseAfterCurrentCalls();
  const Time patience = Clock::now() + kCurrentCallsLimit;
  while (!hooks_->gate().status().closed && Clock::now() < patience) Wait(Clock::now() + 2ms);
  // Tracing alone can be turned off while calls are in flight. A wait that ends first is one more
  // kernel with a record, but not worth holding threads for long.
  if (hooks_->pc_sampler().contexts().empty()) {
    AwaitDrain(kFirstStartLimit);
    return true;
  }
  if (!AwaitDrain(limit)) return false;
  // cuptiPCSamplingDisable waits for all queued work, and no thread may be let go while it does.
  // So it is called only once that wait is known to be over.
  std::list<WorkMarker> markers;
  for (CUcontext context : hooks_->pc_sampler().contexts()) markers.emplace_back(context);
  if (!AwaitDrain(limit, [&] { return std::ranges::all_of(markers, &WorkMarker::Reached); })) {
    return false;
  }
  markers.clear();
  hooks_->pc_sampler().StopAll();
  return true;
}

void Session::SayStopped(bool lingering) {
  protocol::Stopped stopped{.time_ns = MonotonicNs(Clock::now()), .lingering = lingering};
  if (hooks_ != nullptr) {
    if (lingering) hooks_->gate().Open();
    hooks_->pc_sampler().Collect();
    stopped.work_unfinished = hooks_->tracer().CollectAll();
    hooks_->gate().Open();
    hooks_->CollectSlowCalls();
    SendMail();
    hooks_->mailbox().SetOpen(false);
  }
  channel_.Send(stopped);
  const Time limit = Clock::now() + 1s;
  while (!channel_.flushed() && Clock::now() < limit) Wait(limit);
  channel_.Close();
}

void Session::LetParkedThreadsLeave() {
  hooks_->gate().Disarm();
  const Time limit = Clock::now() + 1s;
  while (hooks_->gate().status().parked > 0 && Clock::now() < limit)
    std::this_thread::sleep_for(1ms);
}

}  // namespace stackpoll::agent
