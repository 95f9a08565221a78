#include "gpu/agent/session.h"

#include <sys/random.h>

#include <algorithm>
#include <list>
#include <thread>

#include "gpu/agent/driver.h"
#include "gpu/agent/nvtx.h"

namespace stackpoll::agent {
namespace {

using namespace std::chrono_literals;
using protocol::Level;
using protocol::Trouble;

constexpr Duration kCollectInterval = 100ms;
constexpr Duration kGreetingLimit = 5s;
constexpr Duration kArmingLimit = 100ms;
constexpr Duration kCaptureWatch = 20ms;
constexpr Duration kWarmUpLimit = 200ms;
// A launch that takes longer is not CUPTI's doing: it may wait for its own kernel.
constexpr Duration kLongestWarmUp = 1s;
constexpr std::uint32_t kMaxStartAttempts = 6;

// How long threads may stay parked while calls and kernels finish. Every second attempt to start
// doubles it. Attempts to stop may go on for as long as the target runs, so all but the first cost
// next to nothing.
constexpr Duration kFirstStartLimit = 500ms;
constexpr Duration kBeforePassing = 100ms;  // Part of that limit.
constexpr Duration kQueuedWorkLimit = 2s;   // At the start. The GPU is not idle meanwhile.
constexpr Duration kFirstStopLimit = 2s;
constexpr Duration kLaterStopLimit = 100ms;

// How long to wait, with the gate open, for the calls that are in flight at an attempt to stop.
constexpr Duration kCurrentCallsLimit = 2s;

// How long to wait at the end, with the gate open, for traced work to finish.
constexpr Duration kOpenRecordsLimit = 2s;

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
  if (wakeup_.Wait(deadline, channel_.poll_request())) wakeup_.Clear();
  while (std::optional<protocol::Message> message = channel_.Receive()) Take(std::move(*message));
  SendMail();
}

void Session::Take(protocol::Message message) {
  if (auto* start = std::get_if<protocol::Start>(&message)) {
    if (start_ || start->answer != secret_) return channel_.Close();
    start_ = std::move(*start);
  }
  stop_received_ |= std::holds_alternative<protocol::Stop>(message);
  if (hooks_ == nullptr) return;
  may_subscribe_ |= std::holds_alternative<protocol::Subscribe>(message);
  if (const auto* clear = std::get_if<protocol::Clear>(&message)) {
    cleared_ |= clear->attempt == attempt_;
  } else if (const auto* mark = std::get_if<protocol::Mark>(&message)) {
    mark_ = *mark;
  } else if (const auto* seen = std::get_if<protocol::RangeSeen>(&message)) {
    hooks_->range().Acknowledge(seen->number);
  } else if (const auto* cubin = std::get_if<protocol::Identify>(&message)) {
    channel_.Send(protocol::Identified{hooks_->cupti().CrcOf(cubin->bytes)});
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
  {
    const RightOfWay::Claim claim(hooks_->right_of_way());
    hooks_->pc_sampler().Collect();
    hooks_->tracer().Collect();
  }
  hooks_->CollectSlowCalls();
  hooks_->picker().Age();
  CollectNvtxRanges(hooks_->mailbox());
  SendMail();
}

bool Session::Greet() {
  if (getrandom(&secret_, sizeof secret_, 0) != sizeof secret_) return false;
  channel_.Send(protocol::Hello{});
  channel_.Send(protocol::Challenge{reinterpret_cast<std::uintptr_t>(&secret_)});
  const Time limit = Clock::now() + kGreetingLimit;
  while (!start_ && !stopping() && Clock::now() < limit) Wait(limit);
  return start_ && !stopping();
}

bool Session::Open() {
  try {
    if (Greet()) {
      hooks_ = &Hooks::Get(start_->cupti_paths);
      hooks_->mailbox().SetOpen(true);
      hooks_->CheckEntries();
      hooks_->SetPython(start_->python);
      if (launched_ || hooks_->warm() || AwaitIdleGpu()) {
        hooks_->Subscribe();
        hooks_->picker().Start(secret_);
        if (start_->by_range) hooks_->range().Arm([this] { wakeup_.Signal(); });
        Arm();
        return true;
      }
    }
  } catch (const Failure& failure) {
    channel_.Send(failure.problem());
  }
  Finish();
  return false;
}

// The profiler finds a time at which the first cuptiSubscribe is safe; see gpu/cold_start.h.
bool Session::AwaitIdleGpu() {
  const std::optional<protocol::Cold> use = DescribeUse();
  if (!use) return true;
  register_exit_handler_();
  channel_.Send(*use);
  std::optional<WorkInFlight> work;
  std::uint32_t number = 0;
  while (!may_subscribe_ && !stopping()) {
    if (mark_) {
      number = std::exchange(mark_, std::nullopt)->number;
      work.emplace();
      channel_.Send(protocol::Marked{number, false});
    }
    if (work && work->Finished()) {
      work.reset();
      channel_.Send(protocol::Marked{number, true});
    }
    Wait(Clock::now() + (work ? 1ms : kCollectInterval));
  }
  return !stopping();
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
  hooks_->DelayGraphsUntil(Clock::now() + kArmingLimit);
  // While callbacks are being turned on, a call may get only one of its two. So none counts yet.
  hooks_->WatchDriverCalls();
  std::this_thread::sleep_for(1ms);
  const Time watch_end = cleared_ ? Time{} : Clock::now() + kCaptureWatch;
  if (attempt_ == 0) hooks_->gate().ForgetCaptures();
  hooks_->gate().Arm([this] { wakeup_.Signal(); }, watch_end);
  hooks_->DelayGraphsUntil(watch_end);
  if (!cleared_) channel_.Send(protocol::Armed{attempt_});
}

void Session::Serve() {
  Time next_collection = Clock::now() + kCollectInterval;
  while (!stopping() && attempt_ < kMaxStartAttempts) {
    hooks_->CheckEntries();
    if (hooks_->tracer().HoldsTooMuchMemory()) throw Failure(Trouble::kBuffersHeld, "");
    if (retry_at_ && Clock::now() >= *retry_at_) Arm();
    const Gate::Status gate = hooks_->gate().status();
    SetBusy(gate.closed || gate.parked > 0 || IsWarmingUp(gate));
    if (gate.closed) {
      StartNewContexts();
      continue;
    }
    if (Clock::now() >= next_collection) {
      next_collection = Clock::now() + kCollectInterval;
      if (!busy_ && gate.warming_up == 0) Collect();
    }
    Wait(next_collection);
  }
  if (attempt_ > 0 && !hooks_->tracer().started()) throw Failure(Trouble::kGateTimedOut, "");
}

bool Session::IsWarmingUp(const Gate::Status& gate) {
  if (gate.warming_up == 0) return false;
  if (Clock::now() < gate.warming_up_since + kLongestWarmUp) return true;
  if (busy_) channel_.Send(protocol::Problem{Trouble::kFirstLaunchLong, ""});
  return false;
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

// Switching PC sampling waits for all queued work, and no thread may be let go while it does. So
// it is switched only once that wait is known to be over: a kernel may need a parked thread.
bool Session::AwaitQueuedWork(const std::vector<CUcontext>& contexts, Duration limit) {
  std::list<WorkMarker> markers(contexts.begin(), contexts.end());
  return AwaitDrain(limit, [&] { return std::ranges::all_of(markers, &WorkMarker::Reached); });
}

void Session::StartNewContexts() {
  const Duration limit = kFirstStartLimit * (1U << (attempt_ / 2));
  // A call that stays in flight may wait for a kernel that needs the launch which closed the gate.
  if (!hooks_->tracer().started() && !AwaitDrain(kBeforePassing)) {
    hooks_->gate().PassParkedCalls();
  }
  if (!AwaitDrain(limit)) return RetreatFromStart();
  if (stopping()) return;
  std::vector<CUcontext> contexts;
  for (void* handle : hooks_->gate().TakeNewContexts()) {
    // A thread's current context can be one that has been destroyed.
    if (DeviceOf(static_cast<CUcontext>(handle)))
      contexts.push_back(static_cast<CUcontext>(handle));
  }
  const bool lines = start_->level == Level::kLines;
  const bool first = !hooks_->tracer().started();
  const bool idle = (lines || first) && AwaitQueuedWork(contexts, kQueuedWorkLimit);
  // Tracing alone can start behind work, at the price of never knowing that the GPU is idle.
  if (!idle && (lines || !AwaitDrain({}))) return RetreatFromStart();
  hooks_->CheckEntries();
  if (first) hooks_->tracer().Start(idle);
  for (CUcontext context : contexts) StartContext(context);
  if (!hooks_->pc_sampler().contexts().empty()) hooks_->WatchResources();
  TraceFunctionsIfAllAreSampled();
  hooks_->gate().ExpectWarmUp();
  register_exit_handler_();
  SendMail();
  hooks_->gate().Open();
}

void Session::TraceFunctionsIfAllAreSampled() {
  const PcSampler& sampler = hooks_->pc_sampler();
  const bool all = !skipped_a_context_ && !sampler.has_new_contexts() &&
                   sampler.contexts().size() >= std::max<std::size_t>(CountPrimaryContexts(), 1);
  all ? hooks_->tracer().TraceFunctions() : hooks_->tracer().IgnoreFunctions();
}

std::optional<std::uint32_t> Session::DeviceOf(CUcontext context) const {
  std::uint32_t id = 0;
  if (hooks_->cupti().cuptiGetDeviceId(context, &id) != CUPTI_SUCCESS) return std::nullopt;
  return id;
}

void Session::StartContext(CUcontext context) {
  const std::uint32_t id = DeviceOf(context).value_or(0);
  protocol::Device device = DescribeDevice(id);
  device.from_the_start = launched_ && !hooks_->tracer().has_missed_work();
  try {
    if (start_->level == Level::kLines) {
      hooks_->pc_sampler().Start(context, id);
      device.level = Level::kLines;
    }
  } catch (const Failure& failure) {
    skipped_a_context_ = true;
    hooks_->mailbox().Post(failure.problem());
  }
  hooks_->mailbox().Post(std::move(device));
}

void Session::RetreatFromStart() {
  if (hooks_->tracer().started()) {
    // A further context: it is traced like the others, but goes without PC samples.
    skipped_a_context_ = true;
    hooks_->tracer().IgnoreFunctions();
    hooks_->gate().TakeNewContexts();
    hooks_->gate().Open();
    channel_.Send(protocol::Problem{Trouble::kSamplingFailed, "other threads were in CUDA calls"});
    return;
  }
  LetParkedThreadsLeave();
  retry_at_ = Clock::now() + RetryDelay(attempt_ / 2);
  ++attempt_;
}

void Session::Finish() {
  const bool early = !stopping();
  SetBusy(true);
  if (hooks_ != nullptr) {
    hooks_->range().Disarm();
    hooks_->picker().Stop();
    hooks_->gate().IgnoreNewContexts();
    EndTracingIfItHoldsTooMuch();
  }
  AwaitWarmUp();
  bool stopped = TryToStopSampling(kFirstStopLimit);
  SayStopped(!stopped, early);
  if (hooks_ == nullptr) return;
  for (std::uint32_t failures = 0; !stopped && !exiting_; ++failures) {
    hooks_->gate().Open();
    // CUPTI's buffers grow unless they are emptied.
    for (const Time retry = Clock::now() + RetryDelay(failures);
         !exiting_ && Clock::now() < retry;) {
      Wait(Clock::now() + kCollectInterval);
      Collect();
      EndTracingIfItHoldsTooMuch();
    }
    stopped = TryToStopSampling(kLaterStopLimit);
    if (stopped) StopWatchingIfUnused();
  }
  LetParkedThreadsLeave();
  if (!stopped) return;
  const RightOfWay::Claim claim(hooks_->right_of_way());
  hooks_->tracer().Stop();
  hooks_->Unsubscribe();
}

// It does not wait for PC sampling to stop, which may take as long as a kernel runs. Calls that
// wait for that kernel stay in flight.
void Session::EndTracingIfItHoldsTooMuch() {
  if (!hooks_->tracer().HoldsTooMuchMemory()) return;
  hooks_->gate().Close();
  AwaitDrain(kLaterStopLimit);
  // Nobody parks while a stream capture is open.
  const RightOfWay::Claim claim(hooks_->right_of_way());
  hooks_->tracer().Disable();
  hooks_->gate().Open();
}

// Stopping before the launch that was parked for the start has run would leave it to be traced and
// not sampled, which rules out lines for good.
void Session::AwaitWarmUp() {
  if (hooks_ == nullptr || hooks_->pc_sampler().contexts().empty()) return;
  const Time limit = Clock::now() + kWarmUpLimit;
  for (;;) {
    const Gate::Status gate = hooks_->gate().status();
    if (!gate.expecting_warm_up || gate.warming_up > 0 || gate.closed) return;
    if (Clock::now() >= limit) return;
    Wait(Clock::now() + 2ms);
  }
}

// A launch under resource callbacks rules out lines for good, unless an earlier one was sampled.
void Session::StopWatchingIfUnused() {
  if (!hooks_->gate().status().expecting_warm_up || start_->level != Level::kLines) return;
  const RightOfWay::Claim claim(hooks_->right_of_way());
  hooks_->tracer().Disable();
  hooks_->IgnoreResources();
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
  if (!AwaitDrain(limit) || !AwaitQueuedWork(hooks_->pc_sampler().contexts(), limit)) return false;
  hooks_->pc_sampler().StopAll();
  hooks_->tracer().Disable();
  return true;
}

// See Tracer::CollectAll.
void Session::AwaitLastRecords() {
  {
    const RightOfWay::Claim claim(hooks_->right_of_way());
    hooks_->tracer().Disable();
  }
  const Time limit = Clock::now() + kOpenRecordsLimit;
  for (Collect(); hooks_->tracer().has_open_records() && !exiting_ && Clock::now() < limit;
       Collect()) {
    Wait(Clock::now() + 5ms);
  }
}

void Session::SayStopped(bool lingering, bool early) {
  protocol::Stopped stopped{.time_ns = MonotonicNs(Clock::now()), .lingering = lingering};
  if (hooks_ != nullptr) {
    if (!lingering) StopWatchingIfUnused();
    hooks_->gate().Open();
    if (!lingering) AwaitLastRecords();
    {
      const RightOfWay::Claim claim(hooks_->right_of_way());
      hooks_->pc_sampler().Collect();
      const std::optional<std::int64_t> untimed_from_ns = hooks_->tracer().CollectAll();
      // What the GPU does after an early end is unknown too.
      stopped.work_unfinished = untimed_from_ns || early;
      if (stopped.work_unfinished)
        stopped.time_ns = untimed_from_ns.value_or(MonotonicNs(Clock::now()));
    }
    hooks_->CollectSlowCalls();
    CollectNvtxRanges(hooks_->mailbox());
    SendMail();
    hooks_->mailbox().SetOpen(false);
  }
  StopNvtxRanges();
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
