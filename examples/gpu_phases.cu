// A CUDA program that knows its own profile. Each step has a host phase, a kernel that fills the
// chip and has two loops of unequal cost, and a one-warp kernel that runs about as long.
//
//   gpu_phases [SECONDS [LOG]]
//
// It runs for SECONDS (a minute by default) or until SIGTERM, and fails if a step's result ever
// differs from the first one's. LOG gets a row for each step, in nanoseconds: when it began on the
// monotonic clock, its length, the host phase, the wait, and each kernel and loop by its own
// timing.
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "traceable.h"

struct Results {
  unsigned long long checksum;
  unsigned long long loop_cycles[2];
};

constexpr int kRounds = 120000;

__device__ __forceinline__ void Publish(Results* results, unsigned value) {
  atomicAdd(&results->checksum, value);
}

__global__ void fill_chip(Results* results, int rounds) {
  unsigned x = blockIdx.x * blockDim.x + threadIdx.x;
  __syncthreads();
  const long long t0 = clock64();
  for (int i = 0; i < 3 * rounds; ++i) x = x * x + 12345;  // The long loop.
  const long long t1 = clock64();
  for (int i = 0; i < rounds; ++i) x = x * x + 54321;  // The short loop.
  const long long t2 = clock64();
  Publish(results, x);
  atomicAdd(&results->loop_cycles[0], t1 - t0);
  atomicAdd(&results->loop_cycles[1], t2 - t1);
}

__global__ void one_warp(Results* results, int rounds) {
  unsigned x = threadIdx.x;
  for (int i = 0; i < rounds; ++i) x = x * x + 777;  // The lone loop.
  Publish(results, x);
}

#define CHECK(call) Check(call, #call)
static void Check(cudaError_t error, const char* call) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(error));
  std::exit(1);
}

static long long NowNs() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

static long long ElapsedNs(cudaEvent_t from, cudaEvent_t to) {
  float ms = 0;
  CHECK(cudaEventElapsedTime(&ms, from, to));
  return static_cast<long long>(ms * 1e6);
}

volatile unsigned host_result;

__attribute__((noinline)) void prepare_on_host() {
  unsigned x = host_result;
  for (int i = 0; i < 4000000; ++i) x = x * x + 1;
  host_result = x;
}

static volatile std::sig_atomic_t told_to_stop;

int main(int argc, char** argv) {
  AllowAttach();
  const double seconds = argc > 1 ? std::atof(argv[1]) : 60;
  std::FILE* log = argc > 2 ? std::fopen(argv[2], "w") : nullptr;
  std::signal(SIGTERM, [](int) { told_to_stop = 1; });

  int multiprocessors = 0;
  Results* on_device = nullptr;
  cudaEvent_t marks[3];
  CHECK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  CHECK(cudaMalloc(&on_device, sizeof(Results)));
  for (cudaEvent_t& mark : marks) CHECK(cudaEventCreate(&mark));

  unsigned long long expected = 0;
  long long steps = 0;
  for (const long long start = NowNs(); !told_to_stop && NowNs() - start < seconds * 1e9; ++steps) {
    const long long began = NowNs();
    prepare_on_host();  // The host phase.
    const long long prepared = NowNs();
    CHECK(cudaMemsetAsync(on_device, 0, sizeof(Results)));
    CHECK(cudaEventRecord(marks[0]));
    fill_chip<<<multiprocessors, 1024>>>(on_device, kRounds);
    CHECK(cudaEventRecord(marks[1]));
    one_warp<<<1, 32>>>(on_device, 14 * kRounds);
    CHECK(cudaEventRecord(marks[2]));
    const long long launched = NowNs();
    CHECK(cudaDeviceSynchronize());  // The wait.
    const long long finished = NowNs();

    Results results;
    CHECK(cudaMemcpy(&results, on_device, sizeof results, cudaMemcpyDeviceToHost));
    if (steps == 0) expected = results.checksum;
    if (results.checksum != expected) {
      std::fprintf(stderr, "step %lld gave %llx, not %llx\n", steps, results.checksum, expected);
      return 1;
    }
    if (log == nullptr) continue;
    const long long fill_ns = ElapsedNs(marks[0], marks[1]);
    const double cycles = static_cast<double>(results.loop_cycles[0] + results.loop_cycles[1]);
    std::fprintf(log, "%lld %lld %lld %lld %lld %lld %.0f %.0f\n", began, NowNs() - began,
                 prepared - began, finished - launched, fill_ns, ElapsedNs(marks[1], marks[2]),
                 fill_ns * (results.loop_cycles[0] / cycles),
                 fill_ns * (results.loop_cycles[1] / cycles));
    std::fflush(log);
  }
  std::printf("checksum %llx\n", expected);
}
