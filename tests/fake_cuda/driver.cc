#include "tests/fake_cuda/driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "tests/fake_cuda/calls.h"

namespace {

using fake_cuda::Clock;

std::atomic<const fake_cuda::Tool*> tool;
std::atomic<int> calls_inside;
std::atomic<bool> capturing;
std::atomic<Clock::time_point> queue_end;
bool waits_block;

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
  if (capturing) return 0;
  const Clock::time_point start = std::max(Clock::now(), queue_end.load());
  queue_end = end = std::max(start, end);
  if (const auto* current = tool.load()) current->on_kernel(name, start, end);
  return 0;
}

int cuCtxSynchronize_v2() {
  const Call call(__func__);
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
  capturing = true;
  return 0;
}

int cuStreamEndCapture() {
  const Call call(__func__);
  capturing = false;
  return 0;
}

int cuDeviceGetName(char* name, int size, int /*device*/) {
  return std::snprintf(name, static_cast<std::size_t>(size), "Test Double") > 0 ? 0 : 1;
}

void FakeSetTool(const fake_cuda::Tool* new_tool) { tool = new_tool; }
bool FakeIsInUse() { return calls_inside > 0; }
bool FakeIsCapturing() { return capturing; }
}
// NOLINTEND(readability-identifier-naming)
