// A test double of the CUDA driver. Its GPU is a clock: a kernel "runs" for the time it is given.
#pragma once

#include <chrono>

namespace fake_cuda {

using Clock = std::chrono::steady_clock;

// What the double of CUPTI plugs in.
struct Tool {
  void (*on_call)(const char* name, bool entering);
  void (*on_kernel)(const char* name, Clock::time_point start, Clock::time_point end);
};

}  // namespace fake_cuda

extern "C" {
void FakeSetTool(const fake_cuda::Tool* tool);
void FakeAwaitContextLock();
// Whether some thread is past the tool's entry callback, in a call; whether a capture is open.
bool FakeIsInUse();
bool FakeIsCapturing();
// Whether a kernel is running that can end only after another launch.
bool FakeNeedsALaunch();
void* FakeContext();
}
