// Waits for the GPU by asking it. Each period is 40% host work and 60% a kernel.
#include <cuda.h>
#include <sched.h>

#include "tests/targets/cuda/cuda_target.h"

__global__ void busy(int microseconds) { BusyFor(microseconds); }

cudaStream_t stream;
cudaEvent_t event;

[[gnu::noinline]] void PollStream() {
  while (cudaStreamQuery(stream) == cudaErrorNotReady) {
  }
}

[[gnu::noinline]] void PollEventAndSleep() {
  while (cudaEventQuery(event) != cudaSuccess) usleep(100);
}

[[gnu::noinline]] void PollDriver() {
  static decltype(&cuEventQuery) query = nullptr;
  if (query == nullptr) {
    CHECK(cudaGetDriverEntryPointByVersion("cuEventQuery", reinterpret_cast<void**>(&query), 12000,
                                           cudaEnableDefault));
  }
  while (query(event) == CUDA_ERROR_NOT_READY) {
  }
}

[[gnu::noinline]] void WorkAndAsk() {
  while (cudaEventQuery(event) == cudaErrorNotReady) SpinFor(50us);
}

void InPeriods(void (*wait)()) {
  stream = NewStream();
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  for (; running; ReadyOnce()) {
    SpinFor(8ms);
    busy<<<1, 32, 0, stream>>>(12'000);
    CHECK(cudaEventRecord(event, stream));
    wait();
  }
}

int main(int argc, char** argv) {
  return RunCase(argc, argv,
                 {{"stream", [] { InPeriods(PollStream); }},
                  {"sleep", [] { InPeriods(PollEventAndSleep); }},
                  {"driver", [] { InPeriods(PollDriver); }},
                  {"works", [] { InPeriods(WorkAndAsk); }}});
}
