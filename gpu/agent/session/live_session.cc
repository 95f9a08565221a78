#include "gpu/agent/session/live_session.h"

#include <sys/random.h>

#include <algorithm>

#include "gpu/agent/collectors/nvtx.h"
#include "gpu/agent/cuda/cupti_release.h"
#include "gpu/agent/own_process.h"

namespace stackpoll::agent {

using protocol::ErrorCode;

LiveSession::LiveSession(UniqueFd socket, bool launched,
                         std::function<void()> register_exit_handler)
    : channel_(std::move(socket)),
      launched_(launched),
      register_exit_handler_(std::move(register_exit_handler)) {}

bool LiveSession::Open() {
  if (getrandom(&secret_, sizeof secret_, 0) != sizeof secret_) return false;
  while (session_.stage() < Session::Stage::kWatching) Advance();
  if (!session_.stopping()) return true;
  Run();
  return false;
}

void LiveSession::Run() {
  while (session_.stage() != Session::Stage::kEnded) Advance();
  StopNvtxRanges();
}

void LiveSession::OnProcessExit() {
  exiting_ = true;
  wakeup_.Signal();
}

void LiveSession::Advance() {
  try {
    const Time next = session_.Step(Clock::now(), GatherFacts());
    FlushMailbox();
    if (wakeup_.Wait(next, channel_.poll_request())) wakeup_.Clear();
    while (std::optional message = channel_.Receive()) session_.OnMessage(std::move(*message));
    FlushMailbox();
  } catch (const std::exception& error) {
    if (session_.stopping()) throw;
    const auto* failure = dynamic_cast<const Failure*>(&error);
    session_.OnFailure(failure != nullptr
                           ? failure->problem()
                           : protocol::Problem{ErrorCode::kTracingFailed, error.what()});
  }
  if (!channel_.open()) session_.OnHangUp();
  if (exiting_) session_.OnProcessExit();
}

Facts LiveSession::GatherFacts() {
  Facts facts{.unsent = !channel_.flushed()};
  if (hooks_ == nullptr) return facts;
  const Tracer& tracer = hooks_->tracer();
  facts.tracing = tracer.started();
  facts.sampling = hooks_->pc_sampler().active();
  facts.open_records = tracer.has_open_records();
  facts.gate = hooks_->gate().status();
  if (counts_entries_ && hooks_->MissesEntries()) facts.error = ErrorCode::kEntriesMissing;
  facts.tracing_must_end = tracer.HoldsTooMuchMemory();
  if (facts.tracing_must_end) facts.error = ErrorCode::kBuffersHeld;
  return facts;
}

void LiveSession::FlushMailbox() {
  if (hooks_ == nullptr) return;
  for (const protocol::Message& message : hooks_->mailbox().Take()) channel_.Send(message);
}

void LiveSession::Send(const protocol::Message& message) {
  FlushMailbox();
  channel_.Send(message);
}

void LiveSession::HangUp() { channel_.Close(); }

void LiveSession::Move(GateMove move) {
  Gate& gate = hooks_->gate();
  switch (move) {
    case GateMove::kOpen:
      return gate.Open();
    case GateMove::kClose:
      return gate.Close();
    case GateMove::kCloseAfterCurrentCalls:
      return gate.CloseAfterCurrentCalls();
    case GateMove::kPassParkedCalls:
      return gate.PassParkedCalls();
    case GateMove::kIgnoreNewContexts:
      return gate.IgnoreNewContexts();
    case GateMove::kDisarm:
      return gate.Disarm();
  }
}

std::optional<protocol::Cold> LiveSession::Load(const protocol::Start& start) {
  // An exit during the load must not take the driver down under the calls that follow.
  if (!launched_) register_exit_handler_();
  Hooks& hooks = Hooks::Get(start.cupti_paths);
  CheckIsSafeToUse(hooks.cupti());
  if (hooks.MissesEntries()) throw Failure(ErrorCode::kEntriesMissing, "");
  AllowOwnMemoryReads(!start.filtered);
  hooks.SetPython(start.python);
  by_range_ = start.by_range;
  std::optional<protocol::Cold> cold = launched_ || hooks.IsWarm() ? std::nullopt : DescribeUse();
  if (cold) register_exit_handler_();
  hooks_ = &hooks;
  hooks_->mailbox().SetOpen(true);
  return cold;
}

void LiveSession::Answer(const protocol::Message& message) {
  if (const auto* seen = std::get_if<protocol::RangeSeen>(&message)) {
    hooks_->range().Acknowledge(seen->number);
  } else if (const auto* cubin = std::get_if<protocol::Identify>(&message)) {
    channel_.Send(protocol::Identified{hooks_->cupti().CrcOf(cubin->bytes)});
  }
}

bool LiveSession::MarkPrimaryContexts() {
  if (primary_marks_.emplace().placed()) return true;
  primary_marks_.reset();
  return false;
}

bool LiveSession::MarkNewContexts() {
  if (!WorkMarker::IsPossible()) return false;
  for (CUcontext context : new_contexts_) marks_.emplace_back(context).Place();
  return true;
}

void LiveSession::MarkSampledContexts() {
  for (CUcontext context : hooks_->pc_sampler().contexts()) marks_.emplace_back(context).Place();
}

bool LiveSession::AreMarksReached() {
  return primary_marks_ ? primary_marks_->Finished()
                        : std::ranges::all_of(marks_, &WorkMarker::Reached);
}

void LiveSession::DropMarks() {
  marks_.clear();
  primary_marks_.reset();
}

bool LiveSession::StartCupti() {
  const bool started = hooks_->StartCupti();
  register_exit_handler_();
  return started;
}

void LiveSession::Subscribe() {
  hooks_->Subscribe(launched_);
  counts_entries_ = false;
  hooks_->picker().Start(secret_);
  if (by_range_) hooks_->range().Arm([this] { wakeup_.Signal(); });
}

void LiveSession::WatchCalls() {
  hooks_->DelayGraphsUntil(Clock::now() + std::chrono::milliseconds(100));
  hooks_->WatchDriverCalls();
}

void LiveSession::ArmGate(Time quiet_until, bool forget_captures) {
  if (forget_captures) hooks_->gate().ForgetCaptures();
  hooks_->gate().Arm([this] { wakeup_.Signal(); }, quiet_until);
  hooks_->DelayGraphsUntil(quiet_until);
  counts_entries_ = true;
}

std::optional<std::uint32_t> LiveSession::DeviceOf(CUcontext context) const {
  std::uint32_t id = 0;
  if (hooks_->cupti().cuptiGetDeviceId(context, &id) != CUPTI_SUCCESS) return std::nullopt;
  return id;
}

void LiveSession::TakeNewContexts() {
  RelaxCaptureMode();
  new_contexts_.clear();
  for (void* handle : hooks_->gate().TakeNewContexts()) {
    // A thread's current context can be one that has been destroyed.
    auto* context = static_cast<CUcontext>(handle);
    if (DeviceOf(context)) new_contexts_.push_back(context);
  }
  if (!hooks_->tracer().started()) hooks_->tracer().ClaimRecords();
}

Captures LiveSession::LookForCaptures() {
  if (hooks_->used_before()) return Captures::kUnwatched;
  if (HasMadeNoGraph()) return Captures::kNone;
  // A green context has a count of its own, but is only a part of its GPU's primary context.
  std::vector<CUcontext> contexts;
  for (CUcontext context : new_contexts_) {
    if (CUcontext primary = PrimaryContextOf(DeviceOf(context).value_or(0)))
      contexts.push_back(primary);
    contexts.push_back(context);
  }
  return hooks_->capture_count().Read(contexts);
}

void LiveSession::StartTracing(Queue queue) {
  const bool unused = launched_ && !hooks_->tracer().has_missed_work();
  hooks_->tracer().Start(unused ? Queue::kEmpty : queue);
}

void LiveSession::StartContexts(bool sample) {
  for (CUcontext context : new_contexts_) StartContext(context, sample);
  const PcSampler& sampler = hooks_->pc_sampler();
  if (sampler.active()) hooks_->WatchResources();
  const bool all_sampled =
      !skipped_a_context_ && !sampler.has_new_contexts() &&
      sampler.contexts().size() >= std::max<std::size_t>(CountPrimaryContexts(), 1);
  all_sampled ? hooks_->tracer().TraceFunctions() : hooks_->tracer().IgnoreFunctions();
  hooks_->gate().ExpectWarmUp();
  register_exit_handler_();
  FlushMailbox();
}

void LiveSession::StartContext(CUcontext context, bool sample) {
  const std::uint32_t id = DeviceOf(context).value_or(0);
  protocol::Device device = DescribeDevice(id);
  device.from_the_start = launched_ && !hooks_->tracer().has_missed_work();
  try {
    if (sample) {
      hooks_->pc_sampler().Start(context, id);
      device.level = protocol::Level::kLines;
    }
  } catch (const Failure& failure) {
    hooks_->mailbox().Post(failure.problem());
  }
  skipped_a_context_ |= device.level != protocol::Level::kLines;
  hooks_->mailbox().Post(std::move(device));
}

void LiveSession::SkipNewContexts() {
  skipped_a_context_ = true;
  hooks_->tracer().IgnoreFunctions();
  hooks_->gate().TakeNewContexts();
}

void LiveSession::CollectHostData() {
  hooks_->CollectSlowCalls();
  CollectNvtxRanges(hooks_->mailbox());
  FlushMailbox();
}

void LiveSession::Collect() {
  {
    const BackOff::Claim claim(hooks_->back_off());
    hooks_->pc_sampler().Collect();
    hooks_->tracer().Collect();
  }
  hooks_->picker().Age();
  CollectHostData();
}

void LiveSession::BeginStop() {
  hooks_->range().Disarm();
  hooks_->picker().Stop();
}

// With no context CUPTI lists none, which looks as if another tool had got the list.
void LiveSession::CheckRecordOwner() {
  if (hooks_->may_have_lost_a_context() && CountPrimaryContexts() == 0) return;
  hooks_->tracer().CheckOwner();
}

void LiveSession::StopSampling() { hooks_->pc_sampler().StopAll(); }

void LiveSession::IgnoreFunctions() { hooks_->tracer().IgnoreFunctions(); }

void LiveSession::DisableTracing() {
  // Nobody parks while a stream capture is open.
  const BackOff::Claim claim(hooks_->back_off());
  hooks_->tracer().Disable();
}

void LiveSession::IgnoreResources() {
  const BackOff::Claim claim(hooks_->back_off());
  hooks_->IgnoreResources();
}

std::optional<std::int64_t> LiveSession::CollectAll() {
  std::optional<std::int64_t> untimed_from_ns;
  {
    const BackOff::Claim claim(hooks_->back_off());
    hooks_->pc_sampler().Collect();
    untimed_from_ns = hooks_->tracer().CollectAll();
  }
  CollectHostData();
  hooks_->mailbox().SetOpen(false);
  StopNvtxRanges();
  return untimed_from_ns;
}

void LiveSession::Unsubscribe() {
  const BackOff::Claim claim(hooks_->back_off());
  hooks_->tracer().Stop();
  hooks_->Unsubscribe();
}

}  // namespace stackpoll::agent
