#include "gpu/agent/hooks.h"

#include <pthread.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <initializer_list>
#include <thread>

#include "gpu/agent/cuda/driver.h"
#include "gpu/agent/own_process.h"
#include "gpu/agent/own_thread.h"

namespace stackpoll::agent {
namespace {

using namespace std::chrono_literals;
using protocol::ErrorCode;

// The agent reopens the gate long before this, unless it is stuck inside CUPTI.
constexpr Duration kParkLimit = 10s;

// Queueing work takes a few microseconds, and a sample can add some tens.
constexpr Duration kSlowCall = 200us;

// These only read what the driver has at hand, so the gate need not stop them. They were 87% of the
// driver calls of a PyTorch training loop.
constexpr std::initializer_list<CUpti_CallbackId> kQueries = {
    CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent,
    CUPTI_DRIVER_TRACE_CBID_cuCtxGetDevice,
    CUPTI_DRIVER_TRACE_CBID_cuDeviceGetAttribute,
    CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxGetState,
#if CUDA_VERSION >= 13000
    CUPTI_DRIVER_TRACE_CBID_cuCtxGetDevice_v2,
#endif
};

// A call that began before its callbacks were on has an exit alone, and so may one inside it.
constexpr int kMostLoneExits = 2;

std::atomic<bool> turned_off = false;

// Of the last call that this thread made while it was exempt.
thread_local constinit std::uint32_t own_correlation_id = 0;

// The outermost driver call that this thread is in.
struct CurrentCall {
  bool exempt = false;
  std::uint64_t epoch = 0;
  // Not a nesting depth, which one missing callback would corrupt permanently.
  std::optional<CUpti_CallbackId> id;
  std::uintptr_t frame = 0;
  bool destructive = false;
  bool has_submitted = false;     // In this epoch.
  std::optional<Capture> ending;  // As it was at the entry of a call that ends one.
  Gate::Ticket ticket;
  Time start;
  int lone_exits = 0;  // In a row. Above the most, `ticket` is held between callbacks.
};
thread_local constinit CurrentCall current_call;

// A call of an earlier epoch may have ended while callbacks were off.
void ForgetCallsBefore(std::uint64_t epoch) {
  if (current_call.epoch != epoch) current_call = {.epoch = epoch};
}

void LeaveIfHeld(Gate& gate) {
  if (std::exchange(current_call.lone_exits, 0) > kMostLoneExits) gate.Leave(current_call.ticket);
}

// The gate may have been armed since this callback began.
void EnterGate(Gate& gate, void* context, bool is_launch) {
  current_call.ticket = gate.Enter(context, is_launch);
  if (std::exchange(current_call.epoch, current_call.ticket.epoch) != current_call.ticket.epoch) {
    current_call.has_submitted = false;
  }
}

// This query is a driver call too, and must not be counted as one of the target's.
Capture AskForCapture(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  current_call.exempt = true;
  const Capture capture = CaptureOf(id, call);
  current_call.exempt = false;
  return capture;
}

bool SubmitsWork(DriverCall kind) {
  return kind == DriverCall::kLaunch || kind == DriverCall::kCopy;
}

}  // namespace

Hooks::Hooks(const Cupti& cupti) : cupti_(cupti), gate_(kParkLimit) {
  LoadDriver();
  // Not a thread_local's destructor, which would take the loader's lock in a callback.
  const auto leave = [](void* gate) {
    if (!turned_off) LeaveIfHeld(*static_cast<Gate*>(gate));
  };
  if (pthread_key_t key{}; pthread_key_create(&key, leave) == 0) at_thread_end_ = key;
}

Hooks& Hooks::Get(const std::vector<std::string>& cupti_paths) {
  static constinit Hooks* hooks = nullptr;
  if (hooks != nullptr && (hooks->ever_subscribed_ || hooks->IsRunning())) return *hooks;
  const Cupti cupti = Cupti::Load(cupti_paths);
  if (hooks == nullptr || hooks->cupti_.cuptiSubscribe != cupti.cuptiSubscribe) {
    hooks = new Hooks(cupti);
  }
  return *hooks;
}

void Hooks::ExemptThisThread() { current_call.exempt = true; }

void Hooks::TurnOffForGood() { turned_off = true; }

void Hooks::SetPython(std::string_view runtime) {
  python_.reset();
  if (runtime.size() == sizeof *python_)
    std::memcpy(&python_.emplace(), runtime.data(), runtime.size());
}

// CUPTI's threads run from its start until cuptiFinalize, which another tool may call.
bool Hooks::IsRunning() const {
  return !cupti_threads_.empty() && std::ranges::includes(OwnThreads(), cupti_threads_);
}

// After a call that starts CUPTI unless it is running. Returns whether it has made threads.
bool Hooks::NoteCuptiThreads(const std::set<pid_t>& before) {
  if (IsRunning()) return false;
  subscribed_since_start_ = false;
  std::set<pid_t> now = OwnThreads();
  const bool has_new_ones = !std::ranges::includes(before, now);
  std::erase_if(now,
                [&](pid_t tid) { return before.contains(tid) && !cupti_threads_.contains(tid); });
  cupti_threads_ = std::move(now);
  return has_new_ones;
}

// Nearly any call starts CUPTI, and this one does nothing else.
bool Hooks::StartCupti() {
  const std::set<pid_t> before = OwnThreads();
  CUpti_ActivityThreadIdType type{};
  cupti_.cuptiGetThreadIdType(&type);
  return NoteCuptiThreads(before);
}

void Hooks::Subscribe(bool launched) {
  const std::set<pid_t> before = OwnThreads();
  CUpti_SubscriberHandle subscriber = nullptr;
  const CUptiResult result = cupti_.cuptiSubscribe(&subscriber, Callback, this);
  NoteCuptiThreads(before);
  cupti_.Check(result, ErrorCode::kTracingFailed, "cuptiSubscribe");
  subscriber_ = subscriber;
  subscribed_since_start_ = true;
  if (!std::exchange(ever_subscribed_, true) && !launched) used_before_ = HasCountedCalls();
}

// CUPTI numbers the calls that have callbacks from 1.
bool Hooks::HasCountedCalls() {
  cupti_.cuptiEnableCallback(1, subscriber_, CUPTI_CB_DOMAIN_DRIVER_API,
                             CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount);
  CountDevices();
  return own_correlation_id > 1;
}

// Never disable a driver callback. A thread that is in that call keeps it on CUPTI's count of its
// open calls for life, and with three of those it gets no more entries, and so passes the gate.
void Hooks::WatchDriverCalls() {
  const auto watch = [this](CUpti_CallbackId id) {
    return cupti_.cuptiEnableCallback(1, subscriber_, CUPTI_CB_DOMAIN_DRIVER_API, id);
  };
  // CUPTI refuses the ids that it does not know.
  for (CUpti_CallbackId id = 1; id < kCallIdLimit; ++id) {
    if (std::ranges::find(kQueries, id) == kQueries.end()) watch(id);
  }
  cupti_.Check(watch(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel), ErrorCode::kTracingFailed,
               "cuptiEnableCallback");
}

void Hooks::WatchResources() {
  const auto watch = [this](CUpti_CallbackIdResource id) {
    cupti_.Check(cupti_.cuptiEnableCallback(1, subscriber_, CUPTI_CB_DOMAIN_RESOURCE, id),
                 ErrorCode::kTracingFailed, "cuptiEnableCallback");
  };
  watch(CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
  watch(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
  watch(CUPTI_CBID_RESOURCE_MODULE_LOADED);
  // The only way to the cubins that were loaded before the attach.
  watch(CUPTI_CBID_RESOURCE_MODULE_PROFILED);
}

void Hooks::IgnoreResources() {
  if (subscriber_ != nullptr) cupti_.cuptiEnableDomain(0, subscriber_, CUPTI_CB_DOMAIN_RESOURCE);
}

// Never cuptiFinalize: it has killed the context of a target that ran graphs, and crashed one with
// threads in a callback (CUPTI 13.0).
void Hooks::Unsubscribe() {
  if (subscriber_ != nullptr) unsubscribe_(std::exchange(subscriber_, nullptr));
}

bool Hooks::MissesEntries() {
  misses_entries_ |= epoch_without_entries_ == gate_.epoch();
  return misses_entries_;
}

void Hooks::CollectSlowCalls() {
  const std::lock_guard lock(slow_calls_mutex_);
  if (slow_calls_.empty()) return;
  mailbox_.Post(protocol::Timeline{.slow_calls = std::exchange(slow_calls_, {})});
}

void Hooks::Callback(void* hooks, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                     const void* data) noexcept {
  if (turned_off) return;
  if (current_call.exempt) {
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API)
      own_correlation_id = static_cast<const CUpti_CallbackData*>(data)->correlationId;
    return;
  }
  const int saved_errno = errno;
  // We may wait, and a cancellation there would end the process.
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  auto& self = *static_cast<Hooks*>(hooks);
  try {
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
      self.OnResource(id, *static_cast<const CUpti_ResourceData*>(data));
    } else if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
      const auto& call = *static_cast<const CUpti_CallbackData*>(data);
      call.callbackSite == CUPTI_API_ENTER ? self.OnEnter(id, call) : self.OnExit(id, call);
    }
  } catch (const std::exception&) {
    // Out of memory. The target goes on, and the profile lacks a cubin or a slow call.
  }
  pthread_setcancelstate(cancel_state, nullptr);
  errno = saved_errno;
}

void Hooks::OnEnter(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  while (IsGraphLaunch(id) && Clock::now() < graphs_wait_until_.load()) {
    std::this_thread::sleep_for(1ms);
  }
  ForgetCallsBefore(gate_.epoch());
  LeaveIfHeld(gate_);
  const DriverCall kind = Classify(id, call);
  const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  if (current_call.id && frame < current_call.frame) return;
  // This call is no deeper in the stack than the last, so that one has ended unseen.
  if (current_call.id) {
    if (current_call.destructive) pc_sampler_.EndDestructiveCall();
    gate_.Leave(current_call.ticket);
  }
  current_call.id = id;
  current_call.destructive = kind == DriverCall::kMayDestroyContext;
  current_call.frame = frame;
  current_call.ticket = {};
  if (SubmitsWork(kind)) back_off_.Yield();
  if (kind == DriverCall::kProfilerStop) range_.Switch(false);
  // A capture that began before callbacks were on shows in its thread's first launch or copy.
  if (SubmitsWork(kind) && !std::exchange(current_call.has_submitted, true)) {
    const Gate::Ticket asking = gate_.Enter(nullptr, false);
    if (const Capture capture = AskForCapture(id, call); capture.id) gate_.NoteCapture(capture);
    gate_.Leave(asking);
  }
  // Other calls can come while their context is still being created, when CUPTI would refuse it.
  EnterGate(gate_, SubmitsWork(kind) ? call.context : nullptr, kind == DriverCall::kLaunch);
  if (current_call.ticket.warms_up) {
    std::this_thread::sleep_for(head_start_.DelayFor(OwnThreadId()));
  }
  if (current_call.destructive) {
    may_have_lost_a_context_ = true;
    pc_sampler_.BeginDestructiveCall();
  }
  if (kind == DriverCall::kEndCapture) current_call.ending = AskForCapture(id, call);
  current_call.start = Clock::now();
  if (!SubmitsWork(kind)) return;
  if (!tracer_.started() && !tracer_.has_missed_work() && !AskForCapture(id, call).id) {
    tracer_.NoteMissedWork();
  }
  if (IsGraphLaunch(id)) tracer_.NoteUnrecordedWork();
  SampleLaunch(id, call);
}

void Hooks::SampleLaunch(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  // Calls from different places mostly differ in how deep their stacks are.
  const std::optional<double> probability =
      picker_.Pick(KindOfWork(id, call) ^ (current_call.frame << 20U), call.correlationId);
  if (!probability) return;
  protocol::Launch launch{.call = call.correlationId,
                          .time_ns = MonotonicNs(current_call.start),
                          .tid = OwnThreadId(),
                          .probability = *probability};
  CopyOwnStack(launch);
  if (std::optional<std::string> frames = python_ ? CopyOwnPythonFrames(*python_) : std::nullopt) {
    mailbox_.Post(protocol::PythonFrames{launch.call, std::move(*frames)});
  }
  mailbox_.Post(std::move(launch));
  current_call.start = Clock::now();
}

void Hooks::OnExit(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  if (current_call.id != id) return OnUnpairedExit(id, call);
  current_call.id.reset();
  const Time end = Clock::now();
  const DriverCall kind = Classify(id, call);
  if (current_call.destructive) pc_sampler_.EndDestructiveCall();
  FollowCapture(kind, id, call);
  gate_.Leave(current_call.ticket);
  if (kind == DriverCall::kProfilerStart) range_.Switch(true);
  if (end - current_call.start >= kSlowCall && SubmitsWork(kind)) {
    const std::int32_t tid = OwnThreadId();
    const std::lock_guard lock(slow_calls_mutex_);
    slow_calls_.push_back({MonotonicNs(current_call.start), MonotonicNs(end), tid});
  }
}

// Another tool can have left a thread without entries. That thread counts as in the driver at all
// times but while it is in here, so that PC sampling can still be turned off.
void Hooks::OnUnpairedExit(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  ForgetCallsBefore(gate_.epoch());
  if (current_call.id) return;
  FollowCapture(Classify(id, call), id, call);
  if (current_call.lone_exits > kMostLoneExits) {
    gate_.Leave(current_call.ticket);
  } else if (++current_call.lone_exits <= kMostLoneExits) {
    return;
  }
  epoch_without_entries_ = current_call.epoch;
  if (at_thread_end_) pthread_setspecific(*at_thread_end_, &gate_);
  EnterGate(gate_, nullptr, false);
}

void Hooks::FollowCapture(DriverCall kind, CUpti_CallbackId id, const CUpti_CallbackData& ended) {
  const auto* result = static_cast<const CUresult*>(ended.functionReturnValue);
  if (kind == DriverCall::kBeginCapture && *result == CUDA_SUCCESS) {
    gate_.NoteCapture(AskForCapture(id, ended));
  }
  if (kind != DriverCall::kEndCapture) return;
  const std::optional<Capture> ending = std::exchange(current_call.ending, {});
  gate_.EndCapture(ending ? *ending : AskForCapture(id, ended));
}

void Hooks::OnResource(CUpti_CallbackId id, const CUpti_ResourceData& resource) {
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
    tracer_.IgnoreFunctions();
    pc_sampler_.OnContextCreated(resource.context);
  } else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
    gate_.Forget(resource.context);
    pc_sampler_.OnContextDestroyed(resource.context);
  } else if (resource.resourceDescriptor != nullptr) {
    pc_sampler_.OnModule(*static_cast<CUpti_ModuleResourceData*>(resource.resourceDescriptor));
  }
}

}  // namespace stackpoll::agent
