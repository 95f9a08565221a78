// CUDA programs that are awkward to attach to: `cuda_cases CASE` prints "ready", then runs until
// SIGTERM, and fails on any CUDA error or wrong result.
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

#define CHECK(call) Check(call, #call)
static void Check(cudaError_t error, const char* call) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(error));
  _exit(1);
}

constexpr int kMillisecond = 400000;  // Rounds of spin(), roughly.

__device__ unsigned sink;

__device__ __noinline__ unsigned churn(unsigned x, int rounds) {
  for (int i = 0; i < rounds; ++i) x = x * x + 3;  // The device function's loop.
  return x;
}

__global__ void spin(unsigned* launches, int rounds) {
  sink = churn(threadIdx.x + sink, rounds);
  if (threadIdx.x == 0 && blockIdx.x == 0) ++*launches;
}

static std::atomic<bool> running{true};

static void Ready() {
  static std::atomic<bool> said{false};
  if (!said.exchange(true)) std::printf("ready\n");
  std::fflush(stdout);
}

// A stream, and a count of its launches that the GPU must agree with.
class Work {
 public:
  Work() {
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(cudaMalloc(&on_device_, sizeof(unsigned)));
    CHECK(cudaMemsetAsync(on_device_, 0, sizeof(unsigned), stream));
  }

  void Launch(int rounds) {
    spin<<<16, 128, 0, stream>>>(on_device_, rounds);  // The launch.
    CHECK(cudaGetLastError());
    ++launches;
  }

  void Wait() { CHECK(cudaStreamSynchronize(stream)); }  // The stream wait.

  void Verify() {
    unsigned counted = 0;
    CHECK(cudaMemcpyAsync(&counted, on_device_, sizeof counted, cudaMemcpyDeviceToHost, stream));
    Wait();
    if (counted != launches) CHECK(cudaErrorAssert);
  }

  cudaStream_t stream = nullptr;
  unsigned launches = 0;

 private:
  unsigned* on_device_ = nullptr;
};

static void LaunchAndWait(int rounds) {
  Work work;
  while (running) {
    work.Launch(rounds);
    Ready();
    work.Wait();
  }
  work.Verify();
}

static void BlockingWait() {
  CHECK(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
  LaunchAndWait(10 * kMillisecond);
}

static void FiveThreads() {
  std::vector<std::thread> threads;
  for (int i = 0; i < 5; ++i) threads.emplace_back(LaunchAndWait, kMillisecond / 10);
  for (std::thread& thread : threads) thread.join();
}

static std::atomic<bool> told{false};  // By SIGUSR1.

// When told, one thread goes into a wait of some seconds, while another keeps launching.
static void LongWait() {
  std::thread other([] {
    Work work;
    while (running && !told) usleep(1000);
    work.Launch(3000 * kMillisecond);
    std::printf("long\n");
    std::fflush(stdout);
    work.Verify();
  });
  LaunchAndWait(kMillisecond);
  other.join();
}

static void FullQueue() {
  Work work;
  for (int i = 0; running; ++i) {
    work.Launch(kMillisecond);
    if (i == 2000) Ready();
  }
  work.Verify();
}

// An asynchronous copy to pageable memory waits for the kernel before it.
static void HeldCopy() {
  Work work;
  while (running) {
    work.Launch(10 * kMillisecond);
    work.Verify();
    Ready();
  }
}

static void Graphs(bool capture_once) {
  constexpr int kKernels = 20;
  Work work;
  cudaGraphExec_t executable = nullptr;
  while (running) {
    if (executable == nullptr || !capture_once) {
      cudaGraph_t graph = nullptr;
      if (executable != nullptr) CHECK(cudaGraphExecDestroy(executable));
      CHECK(cudaStreamBeginCapture(work.stream, cudaStreamCaptureModeGlobal));
      for (int i = 0; i < kKernels; ++i) {
        work.Launch(kMillisecond / 10);
        usleep(1000);
      }
      work.launches -= kKernels;
      CHECK(cudaStreamEndCapture(work.stream, &graph));
      CHECK(cudaGraphInstantiate(&executable, graph));
      CHECK(cudaGraphDestroy(graph));
    }
    CHECK(cudaGraphLaunch(executable, work.stream));
    work.launches += kKernels;
    work.Wait();
    Ready();
  }
  work.Verify();
}

static void Resets() {
  while (running) {
    Work work;
    for (int i = 0; i < 50; ++i) {
      work.Launch(10 * kMillisecond);
      work.Wait();
      Ready();
    }
    work.Verify();
    CHECK(cudaDeviceReset());
  }
}

// Short kernels, and on SIGUSR1 one of some seconds. The host polls for them and never waits.
static void PolledKernel() {
  Work work;
  while (running) {
    const bool is_long = told.exchange(false);
    work.Launch((is_long ? 5000 : 1) * kMillisecond);
    if (is_long) std::printf("long\n");
    Ready();
    while (cudaStreamQuery(work.stream) == cudaErrorNotReady) usleep(1000);
  }
  work.Verify();
}

__global__ void wait_for_flag(volatile int* flag) {
  while (*flag == 0) {
  }
}

// A kernel that ends only when the host makes a copy.
static void EndlessKernel() {
  Work waiting;
  Work telling;
  int* flag = nullptr;
  const int one = 1;
  CHECK(cudaMalloc(&flag, sizeof one));
  CHECK(cudaMemset(flag, 0, sizeof one));
  CHECK(cudaDeviceSynchronize());
  wait_for_flag<<<1, 1, 0, waiting.stream>>>(flag);
  sleep(2);  // Until the driver's figure for the load covers only this kernel.
  Ready();
  while (running) usleep(1000);
  CHECK(cudaMemcpyAsync(flag, &one, sizeof one, cudaMemcpyHostToDevice, telling.stream));
  waiting.Wait();
}

static void Idle() {
  Work work;
  work.Launch(kMillisecond);
  work.Wait();
  Ready();
  while (running) usleep(10000);
  work.Launch(kMillisecond);
  work.Verify();
}

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> cases = {
      {"spinning-wait", [] { LaunchAndWait(10 * kMillisecond); }},
      {"blocking-wait", BlockingWait},
      {"five-threads", FiveThreads},
      {"long-wait", LongWait},
      {"full-queue", FullQueue},
      {"held-copy", HeldCopy},
      {"graph", [] { Graphs(true); }},
      {"capture", [] { Graphs(false); }},
      {"resets", Resets},
      {"polled-kernel", PolledKernel},
      {"endless-kernel", EndlessKernel},
      {"idle", Idle}};
  if (argc != 2 || cases.count(argv[1]) == 0) return 2;
  std::signal(SIGUSR1, [](int) { told = true; });
  std::signal(SIGTERM, [](int) { running = false; });
  cases.at(argv[1])();
}
