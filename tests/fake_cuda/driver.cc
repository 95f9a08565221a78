#include "tests/fake_cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "tests/fake_cuda/calls.h"
#include "tests/fake_cuda/gpu_identity.h"

namespace {

using fake_cuda::Clock;

std::atomic<const fake_cuda::Tool*> tool;
std::atomic<int> calls_inside;
std::atomic<int> open_captures;
std::atomic<std::uint64_t> last_graph;   // A capture has the number of its graph.
thread_local std::uint64_t own_capture;  // Each thread has one stream.
thread_local bool relaxed;
std::atomic<int> cooperative_launches;
std::atomic<Clock::time_point> queue_end;
std::atomic<Clock::time_point> side_stream_end;
bool waits_block;
std::atomic<int> sticky_error;
std::atomic<bool> was_reset;
std::mutex context_lock;
std::atomic<int> lock_uses;

// As the real one, it points to its count of captures. With FAKE_OPAQUE_CONTEXT it does not.
struct Context {
  std::uint64_t kind = 1;
  const void* captures = std::getenv("FAKE_OPAQUE_CONTEXT") == nullptr ? &open_captures : nullptr;
  std::array<std::uint64_t, 64> rest{};
};
const Context context;

int BeginCapture() {
  ++open_captures;
  own_capture = ++last_graph;
  return 0;
}

class Call {
 public:
  explicit Call(const char* name) : name_(name) {
    if (const auto* current = tool.load()) current->on_call(name, true);
    ++calls_inside;
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    --calls_inside;
    if (const auto* current = tool.load()) current->on_call(name_, false);
  }

 private:
  const char* name_;
};

// It has no symbol once the library is stripped, like the insides of the real one.
[[gnu::noinline]] void WaitUntil(Clock::time_point end, bool block) {
  if (block) std::this_thread::sleep_until(end);
  while (Clock::now() < end) {
  }
}

void Queue(const char* name, Clock::time_point end, Clock::duration length) {
  if (own_capture != 0) return;
  const Clock::time_point start = std::max(Clock::now(), queue_end.load());
  queue_end = end = std::max(start + length, end);
  if (const auto* current = tool.load()) current->on_kernel(name, start, end);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuInit(bool blocking_waits) {
  waits_block = blocking_waits;
  if (const char* path = std::getenv("CUDA_INJECTION64_PATH")) {
    void* library = dlopen(path, RTLD_NOW);
    if (library != nullptr) reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))();
  }
  return 0;
}

int cuLaunchKernel(const char* name, Clock::time_point end) {
  const Call call(__func__);
  Queue(name, end, {});
  static const bool blocks = std::getenv("CUDA_LAUNCH_BLOCKING") != nullptr;
  if (blocks) WaitUntil(queue_end, waits_block);
  return 0;
}

int cuLaunchKernelEx(const char* name, Clock::duration length) {
  const Call call(__func__);
  // The queue has room for 300 ms of work, and a launch waits for that with the lock held.
  const std::lock_guard lock(context_lock);
  ++lock_uses;
  WaitUntil(queue_end.load() - std::chrono::milliseconds(300), false);
  Queue(name, {}, length);
  return 0;
}

int cuLaunchKernel_ptsz(const char* name, Clock::duration length) {
  const Call call("cuLaunchKernel");
  const Clock::time_point start = Clock::now();
  side_stream_end = start + length;
  if (const auto* current = tool.load()) current->on_kernel(name, start, start + length);
  return 0;
}

int cuGraphCreate(void** graph) { return *graph = reinterpret_cast<void*>(++last_graph), 0; }
int cuGraphDestroy() { return 0; }

int cuGraphDebugDotPrint(std::uint64_t graph, const char* path) {
  std::FILE* file = std::fopen(path, "w");
  if (file == nullptr) return 1;
  static_cast<void>(std::fprintf(file, "digraph dot {\nlabel=\"graph_%lu\"\n}\n", graph));
  return std::fclose(file);
}

int cuGraphLaunch(const char* name, Clock::duration length) {
  const Call call(__func__);
  if (name == std::string_view{"loop"}) {
    queue_end = std::max(Clock::now(), queue_end.load()) + length * 9 / 10;
    length /= 10;
  }
  Queue(name, {}, length);
  return 0;
}

int cuLaunchCooperativeKernel() {
  const Call call(__func__);
  ++cooperative_launches;
  Queue("_Z4meetv", {}, std::chrono::microseconds(100));
  return 0;
}

int cuProfilerStart() {
  const Call call(__func__);
  return 0;
}

int cuProfilerStop() {
  const Call call(__func__);
  return 0;
}

int cuCtxCreate_v2() {
  const auto serve = [](void*) -> void* {
    pthread_setname_np(pthread_self(), "cuda-EvtHandlr");
    for (;;) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  };
  pthread_t thread{};
  return pthread_create(&thread, nullptr, serve, nullptr);
}

// The context never comes back.
int cuDevicePrimaryCtxReset_v2() {
  const Call call(__func__);
  was_reset = true;
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  return 0;
}

int cuCtxSynchronize_v2() {
  const Call call(__func__);
  while (FakeNeedsALaunch()) WaitUntil(Clock::now() + std::chrono::microseconds(100), waits_block);
  WaitUntil(queue_end, waits_block);
  return 0;
}

int cuMemAlloc_v2(Clock::time_point end) {
  const Call call(__func__);
  WaitUntil(end, waits_block);
  return 0;
}

int cuStreamBeginCapture_v2() {
  const Call call(__func__);
  return BeginCapture();
}

int cuStreamBeginRecaptureToGraph() {
  const Call call(__func__);
  return BeginCapture();
}

int cuStreamEndCapture() {
  const Call call(__func__);
  own_capture = 0;
  --open_captures;
  return 0;
}

int cuDeviceGetName(char* name, int size, int /*device*/) {
  return std::snprintf(name, static_cast<std::size_t>(size), "Test Double") > 0 ? 0 : 1;
}

int cuDeviceGetUuid_v2(char* uuid, int /*device*/) {
  return fake_cuda::UuidBytesOf("self").copy(uuid, 16), 0;
}

// It has an H100's multiprocessors.
int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const std::map<int, int> values = {{16, 132},    {39, 2048},  {75, 9},
                                     {81, 233472}, {82, 65536}, {111, 1024}};
  return *value = values.contains(attribute) ? values.at(attribute) : 0, 0;
}

// The agent's questions. One device, whose primary context is in use unless
// FAKE_OWN_CONTEXT is set.
int cuDeviceGetCount(int* count) {
  const Call call(__func__);
  return *count = 1, 0;
}
int cuDevicePrimaryCtxGetState(int /*device*/, unsigned* /*flags*/, int* active) {
  return *active = std::getenv("FAKE_OWN_CONTEXT") == nullptr && !was_reset ? 1 : 0, 0;
}
int cuDevicePrimaryCtxRetain(const void** primary) { return *primary = &context, 0; }
int cuCtxPushCurrent_v2() { return 0; }
int cuStreamCreate(const void** stream) { return *stream = &context, 0; }
int cuThreadExchangeStreamCaptureMode(const int* mode) { return relaxed = *mode == 2, 0; }
int cuMemGetInfo_v2(std::size_t* free) {
  return *free = std::getenv("FAKE_MEMORY_FULL") != nullptr ? 50 << 20 : 1 << 30, 0;
}

int cuStreamGetCaptureInfo(void* /*stream*/, int* status, std::uint64_t* id) {
  return *status = own_capture != 0 ? 1 : 0, *id = own_capture, 0;
}
int cuEventCreate(Clock::time_point** event) {
  if (sticky_error != 0) return sticky_error;
  return *event = new Clock::time_point, 0;
}
int cuEventDestroy_v2(const Clock::time_point* event) { return delete event, 0; }
int cuCtxRecordEvent(void* /*context*/, Clock::time_point* event) {
  if (FakeIsCapturing()) std::abort();
  if (sticky_error != 0) return sticky_error;
  FakeAwaitContextLock();
  const std::lock_guard lock(context_lock);
  static const bool all_streams = std::getenv("FAKE_EVENTS_COVER_ALL") != nullptr;
  return *event =
             std::max(queue_end.load(), all_streams ? side_stream_end.load() : Clock::time_point{}),
         0;
}
int cuEventQuery(const Clock::time_point* event) {
  constexpr int kNotReady = 600;
  if (!relaxed) std::abort();  // It would invalidate any capture in global mode.
  if (sticky_error != 0) return sticky_error;
  return FakeNeedsALaunch() || Clock::now() < *event ? kNotReady : 0;
}

void FakeKillContext() { sticky_error = 700; }
void FakeSetTool(const fake_cuda::Tool* new_tool) { tool = new_tool; }
// As a sleeping thread does, it gets the lock only if that stays free for a while.
void FakeAwaitContextLock() {
  for (int seen = -1; seen != lock_uses || !std::unique_lock(context_lock, std::try_to_lock);) {
    seen = lock_uses;
    std::this_thread::sleep_for(std::chrono::microseconds(300));
  }
}
void* FakeContext() { return was_reset ? nullptr : const_cast<Context*>(&context); }
bool FakeIsInUse() { return calls_inside > 0; }
bool FakeIsCapturing() { return open_captures > 0; }
bool FakeNeedsALaunch() { return cooperative_launches % 2 == 1; }
}
// NOLINTEND(readability-identifier-naming)
