// What the CUDA programs that tests sample have in common. `PROGRAM CASE` prints "ready", runs
// until SIGTERM, and fails on any CUDA error or wrong result.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "tests/targets/target.h"

#define CHECK(call) Check(call, #call)
inline void Check(cudaError_t error, const char* call) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(error));
  _exit(1);
}

inline void ReadyOnce() {
  static std::atomic<bool> said{false};
  if (!said.exchange(true)) Ready();
}

inline cudaStream_t NewStream() {
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

// Of the work that `queue` puts into the stream.
template <typename Queue>
cudaGraphExec_t GraphOf(cudaStream_t stream, Queue queue) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  queue();
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph));
  CHECK(cudaGraphDestroy(graph));
  return executable;
}

__device__ __forceinline__ std::uint64_t GpuClockNs() {
  std::uint64_t ns;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}

// Kernels that run by the clock have known shares on any GPU.
__device__ __forceinline__ void BusyFor(int microseconds) {
  const std::uint64_t end = GpuClockNs() + 1000ULL * microseconds;
  while (GpuClockNs() < end) {
  }
}
