// What programs call in the double of the driver. The names are real, and the parameters are not.
#pragma once

#include "tests/fake_cuda/driver.h"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int cuInit(bool blocking_waits);
int cuLaunchKernel(const char* name, fake_cuda::Clock::time_point end);
int cuLaunchKernelEx(const char* name, fake_cuda::Clock::duration length);
// In a stream of its own, for which nothing waits, but events if FAKE_EVENTS_COVER_ALL is set.
int cuLaunchKernel_ptsz(const char* name, fake_cuda::Clock::duration length);
int cuGraphCreate(void** graph);
// Only the last tenth of a graph named "loop" has a record.
int cuGraphLaunch(const char* name, fake_cuda::Clock::duration length);
// Each of these kernels runs until the next one is launched, in turns.
int cuLaunchCooperativeKernel();
int cuDevicePrimaryCtxReset_v2();
int cuProfilerStart();
int cuProfilerStop();
int cuCtxCreate_v2();
int cuCtxSynchronize_v2();
int cuMemAlloc_v2(fake_cuda::Clock::time_point end);
int cuStreamBeginCapture_v2();
int cuStreamBeginRecaptureToGraph();
int cuStreamEndCapture();
// As when a kernel has faulted: from now on, every event fails.
void FakeKillContext();
}
// NOLINTEND(readability-identifier-naming)
