// A test double of CUPTI over the double of the driver. It aborts the process on the orders of
// calls that hang, crash or mislead with the real one, and it is as slow to start.
//
// FAKE_CUPTI_FAULT=denied or =taken makes it refuse PC sampling, or the subscription. With =held
// another tool has the counters, with =used one has had callbacks, and with =shared the program
// uses it too. With =old it is from CUDA 12.4, and with =12.8.57 or =13.0.48 it is that release.
// With =forgetful it leaves out some callbacks, with =exhausted its records have no times after a
// second, and with =prolific each comes 5000 times. With =preempted, threads are held up on their
// way to a callback once tracing has ended. With =stuck, turning PC sampling off returns an error.
// With =slow-table, the first subscription has its table unready for long. A thread named
// "exits-only" gets no entry callbacks.
#include <cupti.h>
#include <cupti_pcsampling.h>
#include <cupti_profiler_target.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/fake_cuda/driver.h"
#include "tests/fake_cuda/gpu_identity.h"

namespace {

using namespace std::chrono_literals;
using fake_cuda::Clock;

struct Kernel {
  const char* name;
  Clock::time_point start;
  Clock::time_point end;
  std::uint32_t call;
};

// Like the real one, it is on the heap, and threads read it with no lock.
struct Subscriber {
  CUpti_CallbackFunc callback;
  void* user;
};

struct State {
  std::atomic<Subscriber*> subscriber;
  std::atomic<bool> driver_callbacks;
  std::atomic<bool> device_count_callback;  // That one can be on alone.
  std::atomic<bool> tracing;
  std::atomic<bool> tracing_functions;
  std::atomic<bool> sampling;
  std::atomic<bool> resource_callbacks;
  std::atomic<bool> cold;
  std::atomic<bool> started;
  std::atomic<bool> table_unready;
  std::atomic<std::uint32_t> calls;
  std::atomic<std::size_t> dropped;
  std::atomic<bool> start_is_manual;
  CUpti_BuffersCallbackRequestFunc request;
  CUpti_BuffersCallbackCompleteFunc complete;
  std::mutex mutex;
  bool ever_sampled;
  bool without_pcs;
  int counters;
  Clock::time_point tracing_since;
  std::vector<Kernel> unflushed;
  std::span<std::uint8_t> held;  // A buffer, for as long as there are any of those.
  std::map<const char*, std::uint32_t> unsampled_us;
};
State& state = *new State{};
thread_local std::uint32_t current_call;
thread_local bool in_graph_launch;  // With callbacks.

void Forbid(bool condition, const char* what) {
  if (!condition) return;
  static_cast<void>(std::fprintf(stderr, "CUPTI double: %s\n", what));
  std::abort();
}

bool FaultIs(std::string_view name) {
  const char* fault = std::getenv("FAKE_CUPTI_FAULT");
  return fault != nullptr && fault == name;
}

int TakeOwnCounters() {
  return fake_cuda::TakeCounters(fake_cuda::UuidText(fake_cuda::UuidBytesOf("self")));
}

bool GetsNoEntries() {
  thread_local const bool named = [] {
    std::array<char, 16> name{};
    pthread_getname_np(pthread_self(), name.data(), name.size());
    return name.data() == std::string_view{"exits-only"};
  }();
  return named;
}

CUpti_CallbackId IdOf(std::string_view name) {
  if (name == "cuLaunchKernel") return CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel;
  if (name == "cuGraphLaunch") return CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch;
  if (name == "cuStreamBeginCapture_v2") return CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2;
  if (name == "cuStreamEndCapture") return CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture;
  // These have ids that the real driver does not use, so that they need no parameters.
  constexpr auto kOthers = std::to_array<std::string_view>(
      {"cuLaunchKernelEx", "cuLaunchCooperativeKernel", "cuCtxSynchronize_v2", "cuMemAlloc_v2",
       "cuProfilerStart", "cuProfilerStop", "cuDeviceGetCount", "cuStreamBeginRecaptureToGraph",
       "cuDevicePrimaryCtxReset_v2"});
  return static_cast<CUpti_CallbackId>(2000 + (std::ranges::find(kOthers, name) - kOthers.begin()));
}

void OnCall(const char* name, bool entering) {
  Forbid(state.table_unready, "a driver call would read a table that is not allocated yet");
  const Subscriber* const subscriber = state.subscriber;
  in_graph_launch = false;
  const bool alone = state.device_count_callback && name == std::string_view{"cuDeviceGetCount"};
  if (subscriber == nullptr || !(state.driver_callbacks || alone)) return;
  if (FaultIs("preempted") && state.calls > 100 && !state.tracing)
    std::this_thread::sleep_for(50ms);
  const auto [callback, user] = *subscriber;
  const CUpti_CallbackId id = IdOf(name);
  in_graph_launch = id == CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch;
  const cuLaunchKernel_params launch{.hStream = CU_STREAM_PER_THREAD};
  const cuStreamEndCapture_params capture{.hStream = CU_STREAM_PER_THREAD};
  const void* parameters = &launch;
  if (std::string_view{name}.starts_with("cuStream")) parameters = &capture;
  if (entering) current_call = ++state.calls + (FaultIs("used") ? 1000 : 0);
  if (entering && GetsNoEntries()) return;
  CUresult result = CUDA_SUCCESS;
  const CUpti_CallbackData data{.callbackSite = entering ? CUPTI_API_ENTER : CUPTI_API_EXIT,
                                .functionName = name,
                                .functionParams = parameters,
                                .functionReturnValue = &result,
                                .context = static_cast<CUcontext>(FakeContext()),
                                .correlationId = current_call};
  // Some exits go missing, as they can while callbacks are being turned on.
  if (!entering && id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel && FaultIs("forgetful") &&
      current_call % 100 == 0)
    return;
  if (!entering) {  // An inner call that began before its callback was on.
    const CUpti_CallbackData inner{.callbackSite = CUPTI_API_EXIT,
                                   .functionName = "cuStreamIsCapturing",
                                   .functionReturnValue = &result};
    callback(user, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuStreamIsCapturing, &inner);
  }
  callback(user, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  if (entering && std::string_view{name}.find("Launch") != std::string_view::npos &&
      !FakeIsCapturing() && state.cold.exchange(false)) {
    std::this_thread::sleep_for(400ms);
  }
}

std::span<std::uint8_t> RequestBuffer() {
  std::uint8_t* buffer = nullptr;
  std::size_t size = 0;
  std::size_t max_records = 0;
  state.request(&buffer, &size, &max_records);
  return {buffer, size};
}

void OnKernel(const char* name, Clock::time_point start, Clock::time_point end) {
  const std::lock_guard lock(state.mutex);
  state.ever_sampled |= state.sampling;
  state.without_pcs |= in_graph_launch && !state.ever_sampled;
  Forbid(state.resource_callbacks && !state.ever_sampled,
         "a launch under resource callbacks before any with PC sampling rules out lines");
  Forbid(state.tracing_functions && !state.sampling,
         "a module that is loaded under function records without PC sampling gets no PCs");
  if (state.tracing) state.unflushed.push_back({name, start, end, current_call});
  if (state.tracing && state.held.empty()) state.held = RequestBuffer();
  if (state.sampling) state.unsampled_us[name] += static_cast<std::uint32_t>((end - start) / 1us);
}

constexpr fake_cuda::Tool kTool = {OnCall, OnKernel};

std::uint64_t RealTimeNs(Clock::time_point time) {
  return static_cast<std::uint64_t>(
      (std::chrono::system_clock::now() + (time - Clock::now())).time_since_epoch() / 1ns);
}

void Deliver(const Kernel& kernel) {
  const bool finished = kernel.end <= Clock::now();
  const std::span<std::uint8_t> buffer =
      finished || state.held.empty() ? RequestBuffer() : std::exchange(state.held, {});
  if (!finished) std::puts("cut a record off");
  const bool exhausted = FaultIs("exhausted") && kernel.start > state.tracing_since + 1s;
  const bool timed = finished && !exhausted;
  const CUpti_ActivityKernel9 record{.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                     .registersPerThread = 64,
                                     .start = timed ? RealTimeNs(kernel.start) : 0,
                                     .end = timed ? RealTimeNs(kernel.end) : 0,
                                     .gridX = 1056,
                                     .gridY = 1,
                                     .gridZ = 1,
                                     .blockX = 256,
                                     .blockY = 1,
                                     .blockZ = 1,
                                     .correlationId = kernel.call,
                                     .name = kernel.name};
  std::memcpy(buffer.data(), &record, sizeof record);
  state.complete(nullptr, 0, buffer.data(), buffer.size(), sizeof record);
}

void Start() {
  Forbid(FaultIs("13.0.48"), "this release can deadlock");
  if (state.started.exchange(true)) return;
  Forbid(FakeNeedsALaunch(), "the start would wait for a kernel that needs a launch");
  const auto work = [](void*) -> void* {
    for (;;) std::this_thread::sleep_for(1h);
  };
  pthread_t worker{};
  pthread_create(&worker, nullptr, work, nullptr);
  pthread_setname_np(worker, "cupti-worker");
  std::this_thread::sleep_for(200ms);
  FakeSetTool(&kTool);
}

}  // namespace

// NOLINTBEGIN(readability-*)
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback,
                           void* user) {
  if (FaultIs("taken") || state.subscriber != nullptr) {
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  }
  Start();
  if (FaultIs("slow-table") && state.calls == 0) {
    state.table_unready = true;
    std::this_thread::sleep_for(200ms);
    state.table_unready = false;
  }
  state.subscriber = new (std::malloc(sizeof(Subscriber))) Subscriber{callback, user};
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&state);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType*) { return Start(), CUPTI_SUCCESS; }

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  Forbid((state.sampling && !FaultIs("stuck")) || (state.tracing && !FaultIs("shared")),
         "unsubscribed with collection on");
  state.driver_callbacks = state.resource_callbacks = false;
  std::free(state.subscriber.exchange(nullptr));
  std::puts("unsubscribed");
  static_cast<void>(std::fflush(stdout));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle,
                              CUpti_CallbackDomain domain) {
  Forbid(domain == CUPTI_CB_DOMAIN_DRIVER_API && enable == 0,
         "disabling a driver callback can cost a thread its entries for good");
  (domain == CUPTI_CB_DOMAIN_RESOURCE ? state.resource_callbacks : state.driver_callbacks) =
      enable != 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id == CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount) {
    return state.device_count_callback = true, CUPTI_SUCCESS;
  }
  return cuptiEnableDomain(enable, subscriber, domain);
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc) {
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  const std::lock_guard lock(state.mutex);
  FakeSetTool(&kTool);
  state.request = request;
  state.complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_FUNCTION) return state.tracing_functions = true, CUPTI_SUCCESS;
  if (state.sampling) return CUPTI_ERROR_NOT_COMPATIBLE;
  state.tracing_since = Clock::now();
  state.tracing = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind) {
  const std::lock_guard lock(state.mutex);
  if (FakeContext() == nullptr) return CUPTI_SUCCESS;
  if (state.request == nullptr) return ++state.dropped, CUPTI_SUCCESS;
  const std::span<std::uint8_t> buffer = RequestBuffer();
  const CUpti_Activity record{CUPTI_ACTIVITY_KIND_CONTEXT};
  std::memcpy(buffer.data(), &record, sizeof record);
  state.complete(nullptr, 0, buffer.data(), buffer.size(), sizeof record);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_CONTEXT) return CUPTI_SUCCESS;
  (kind == CUPTI_ACTIVITY_KIND_FUNCTION ? state.tracing_functions : state.tracing) = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  FakeAwaitContextLock();
  const std::lock_guard lock(state.mutex);
  std::erase_if(state.unflushed, [&](const Kernel& kernel) {
    const bool goes = flags == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED || kernel.end <= Clock::now();
    if (goes) Deliver(kernel);
    return goes;
  });
  if (state.unflushed.empty() && !state.held.empty()) {
    const std::span<std::uint8_t> buffer = std::exchange(state.held, {});
    state.complete(nullptr, 0, buffer.data(), buffer.size(), 0);
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t size, CUpti_Activity** record) {
  thread_local int left = 0;
  if (*record == nullptr) left = FaultIs("prolific") ? 5000 : 1;
  if (left-- == 0 || size == 0) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(buffer);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) {
  *dropped = state.dropped.exchange(0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params*) { return CUPTI_SUCCESS; }

CUptiResult cuptiProfilerGetCounterAvailability(
    CUpti_Profiler_GetCounterAvailability_Params* params) {
  params->counterAvailabilityImageSize = 1;
  const bool asks = params->pCounterAvailabilityImage != nullptr;
  Forbid(asks && FakeIsCapturing(), "asking for the counters ruins a capture");
  Forbid(params->structSize != 5 * sizeof(void*), "only the size of CUDA 13.0 works everywhere");
  return asks && (close(TakeOwnCounters()) != 0 || FaultIs("held")) ? CUPTI_ERROR_HARDWARE_BUSY
                                                                    : CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams*) {
  Forbid(FaultIs("held"), "PC sampling enabled while another has the counters");
  if (FaultIs("denied")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  state.counters = TakeOwnCounters();
  Forbid(state.counters < 0, "PC sampling enabled during PM sampling");
  Forbid(FaultIs("used"), "a thread may be without entries");
  Forbid(FaultIs("old") || FaultIs("12.8.57"), "tracing and PC sampling exclude each other");
  Forbid(FakeNeedsALaunch(), "PC sampling enabled while a kernel needs a parked thread");
  Forbid(FakeIsInUse(), "PC sampling enabled with a call in flight");
  std::this_thread::sleep_for(200ms);
  Forbid(FakeIsInUse(), "a call got in while PC sampling was being enabled");
  state.cold = state.sampling = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingStart(CUpti_PCSamplingStartParams*) {
  return state.start_is_manual ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
}

CUptiResult cuptiPCSamplingStop(CUpti_PCSamplingStopParams*) { return CUPTI_SUCCESS; }

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams*) {
  Forbid(FakeIsInUse(), "PC sampling disabled with a call in flight");
  Forbid(FakeNeedsALaunch(), "PC sampling disabled while a kernel needs a parked thread");
  Forbid(FakeIsCapturing(), "PC sampling disabled during a capture");
  std::this_thread::sleep_for(20ms);
  Forbid(FakeIsInUse(), "a call got in while PC sampling was being disabled");
  if (FaultIs("stuck")) return CUPTI_ERROR_UNKNOWN;
  state.sampling = false;
  close(state.counters);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams* params) {
  *params->numStallReasons = 2;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams* params) {
  for (uint32_t i = 0; i < 2; ++i) {
    params->stallReasonIndex[i] = 7 + i;
    static_cast<void>(std::snprintf(params->stallReasons[i], CUPTI_STALL_REASON_STRING_SIZE,
                                    "smsp__pcsamp_warps_issue_stalled_wait%s",
                                    i == 0 ? "" : "_not_issued"));
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingSetConfigurationAttribute(
    CUpti_PCSamplingConfigurationInfoParams* params) {
  state.start_is_manual = std::ranges::any_of(
      std::span{params->pPCSamplingConfigurationInfo, params->numAttributes}, [](const auto& set) {
        return set.attributeType ==
               CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL;
      });
  return CUPTI_SUCCESS;
}

// One kernel for each call, with a sample for each microsecond that it ran.
CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams* params) {
  const std::lock_guard lock(state.mutex);
  if (state.unsampled_us.empty()) return CUPTI_SUCCESS;
  const auto kernel = state.unsampled_us.extract(state.unsampled_us.begin());
  auto& data = *static_cast<CUpti_PCSamplingData*>(params->pcSamplingData);
  data.totalSamples = kernel.mapped();
  data.nonUsrKernelsTotalSamples = state.without_pcs ? kernel.mapped() : 0;
  data.totalNumPcs = state.without_pcs ? 0 : 1;
  data.remainingNumPcs = state.unsampled_us.size();
  data.pPcData[0].functionName = const_cast<char*>(kernel.key());
  data.pPcData[0].stallReasonCount = 2;
  data.pPcData[0].stallReason[0] = {7, kernel.mapped()};
  data.pPcData[0].stallReason[1] = {8, kernel.mapped()};
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams*) { return CUPTI_ERROR_NOT_SUPPORTED; }

CUptiResult cuptiGetDeviceId(CUcontext, uint32_t* id) {
  *id = 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult, const char** text) {
  *text = "CUPTI_ERROR_OF_THE_DOUBLE";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t* version) {
  *version = FaultIs("old") ? 22 : 130001;
  if (FaultIs("12.8.57")) *version = 26;
  if (FaultIs("13.0.48")) *version = 130000;
  return CUPTI_SUCCESS;
}
// NOLINTEND(readability-*)
