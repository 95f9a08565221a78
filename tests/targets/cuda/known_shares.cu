// CUDA programs whose profile is known beforehand.
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>

#include <random>
#include <vector>

#include "tests/targets/cuda/cuda_target.h"

constexpr int kBlocks = 32;

__global__ void busy(int microseconds) {
  BusyFor(microseconds);  // The body of busy.
}

__global__ void two_calls(int shift) {
  BusyFor(2400 + shift);  // The first call site.
  BusyFor(600 - shift);   // The second call site.
}

__device__ __noinline__ void not_inlined() { BusyFor(900); }
__device__ __forceinline__ void inlined() { BusyFor(2100); }

__global__ void two_functions() {
  inlined();
  not_inlined();
}

__global__ void any_grid() {
  if (gridDim.x > 1) {
    BusyFor(2000);  // The wide branch.
  } else {
    BusyFor(2001);  // The narrow branch.
  }
}

// Runs a step at the start of every 10 ms.
template <typename Step>
void EveryPeriod(Step step) {
  while (running) {
    SpinUntil(PeriodStart(10ms) + 10ms);
    step();
    CHECK(cudaDeviceSynchronize());
    ReadyOnce();
  }
}

// Kernels with 30% and 20% of wall time. The first is divided 80 to 20, give or take `kJitter` µs.
template <int kJitter>
void Inlining() {
  std::mt19937 random(1);
  EveryPeriod([&] {
    two_calls<<<kBlocks, 32>>>(std::uniform_int_distribution(-kJitter, kJitter)(random));
    busy<<<1, 32>>>(2000);
  });
}

static void Functions() {
  EveryPeriod([] { two_functions<<<kBlocks, 32>>>(); });
}

[[gnu::noinline]] static void Launch(int count, int microseconds, cudaStream_t stream = nullptr) {
  for (int i = 0; i < count; ++i) busy<<<kBlocks, 32, 0, stream>>>(microseconds);
  NotATailCall();
}

__device__ int four_bytes;

// A and B launch the same kernel, A for 90% of its time, and C waits for both.
template <int kCountA, int kLengthA, int kCountB, int kLengthB>
void Launchers() {
  for (int result = 0; running; ReadyOnce()) {
    Launch(kCountA, kLengthA);                                        // Launcher A.
    Launch(kCountB, kLengthB);                                        // Launcher B.
    CHECK(cudaMemcpyFromSymbol(&result, four_bytes, sizeof result));  // Waiter C.
  }
}

static void GraphLaunchers() {
  cudaStream_t stream = NewStream();
  cudaGraphExec_t a = GraphOf(stream, [&] { Launch(9, 100, stream); });
  cudaGraphExec_t b = GraphOf(stream, [&] { Launch(1, 100, stream); });
  for (; running; ReadyOnce()) {
    CHECK(cudaGraphLaunch(a, stream));  // Graph A.
    CHECK(cudaGraphLaunch(b, stream));  // Graph B.
    CHECK(cudaStreamSynchronize(stream));
  }
}

// Of two host phases, only the first leaves the GPU idle.
static void Starving() {
  for (; running; ReadyOnce()) {
    const auto start = PeriodStart(20ms) + 20ms;
    SpinUntil(start);  // The starving phase, 40%.
    Launch(1, 12000);
    SpinUntil(start + 8ms);  // The overlapped phase, 40%.
    CHECK(cudaDeviceSynchronize());
  }
}

static void Copies() {
  constexpr std::size_t kBytes = 64 << 20;
  std::vector<char> pageable(kBytes / 4);
  void* pinned = nullptr;
  void* device = nullptr;
  CHECK(cudaMallocHost(&pinned, kBytes));
  CHECK(cudaMalloc(&device, 16 * kBytes));
  for (; running; ReadyOnce()) {
    CHECK(cudaMemcpyAsync(device, pinned, kBytes, cudaMemcpyHostToDevice));  // The upload.
    CHECK(cudaMemsetAsync(device, 1, 16 * kBytes));
    CHECK(cudaMemcpy(pageable.data(), device, pageable.size(), cudaMemcpyDeviceToHost));
  }
}

static void ProfilerRanges() {
  for (; running; ReadyOnce()) {
    CHECK(cudaProfilerStart());
    Launch(1, 30000);
    CHECK(cudaDeviceSynchronize());  // The wait inside.
    CHECK(cudaProfilerStop());
    for (int i = 0; i < 10; ++i) two_calls<<<kBlocks, 32>>>(0);
    CHECK(cudaDeviceSynchronize());  // The wait outside.
  }
}

static void NvtxRanges() {
  const auto phase = [](const char* name, int microseconds) {
    nvtxRangePushA(name);
    Launch(1, microseconds);
    CHECK(cudaDeviceSynchronize());
    nvtxRangePop();
  };
  for (; running; ReadyOnce()) {
    phase("solve", 7500);
    phase("output", 2500);
  }
}

// Each branch has half of the kernel's time, but the wide one nearly all of its PC samples.
template <int kInARow>
void Grids() {
  for (; running; ReadyOnce()) {
    for (const int blocks : {kBlocks * 2, 1}) {
      for (int i = 0; i < kInARow; ++i) any_grid<<<blocks, 32>>>();
      CHECK(cudaDeviceSynchronize());
    }
  }
}

int main(int argc, char** argv) {
  return RunCase(argc, argv,
                 {{"inlining", Inlining<0>},
                  {"uneven-inlining", Inlining<500>},
                  {"functions", Functions},
                  {"two-launches", Launchers<1, 9000, 1, 1000>},
                  {"many-launches", Launchers<90, 50, 10, 50>},
                  {"graph-launches", GraphLaunchers},
                  {"starving", Starving},
                  {"copies", Copies},
                  {"profiler-ranges", ProfilerRanges},
                  {"nvtx", NvtxRanges},
                  {"mixed-grids", Grids<1>},
                  {"grids-in-phases", Grids<250>}});
}
