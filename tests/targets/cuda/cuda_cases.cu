// CUDA programs that are awkward to attach to. `cuda_cases CASE PACE_LOG` also logs the Unix time
// in nanoseconds and the number of launches so far, about every millisecond.
#include <thread>
#include <vector>

#include "tests/targets/cuda/cuda_target.h"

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

static std::FILE* pace_log;

static void LogPace(unsigned launches) {
  static std::chrono::system_clock::time_point last;
  if (pace_log == nullptr || std::chrono::system_clock::now() < last + 1ms) return;
  last = std::chrono::system_clock::now();
  std::fprintf(pace_log, "%ld %u\n", last.time_since_epoch().count(), launches);
}

// A stream, and a count of its launches that the GPU must agree with.
class Work {
 public:
  Work() {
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

  cudaStream_t stream = NewStream();
  unsigned launches = 0;

 private:
  unsigned* on_device_ = nullptr;
};

static void LaunchAndWait(int rounds) {
  Work work;
  while (running) {
    work.Launch(rounds);
    ReadyOnce();
    work.Wait();
    LogPace(work.launches);
  }
  work.Verify();
}

static void BlockingWait() {
  CHECK(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
  LaunchAndWait(10 * kMillisecond);
}

template <int kRounds>
void FiveThreads() {
  std::vector<std::thread> threads;
  for (int i = 0; i < 5; ++i) threads.emplace_back(LaunchAndWait, kRounds);
  for (std::thread& thread : threads) thread.join();
}

// Like PyTorch's, most of these threads' driver calls only ask which device is current.
static void Queries() {
  const auto ask_and_launch = [] {
    Work work;
    for (int device = 0; running; ReadyOnce()) {
      for (int i = 0; i < 200; ++i) CHECK(cudaGetDevice(&device));
      work.Launch(kMillisecond / 100);
      if (work.launches % 16 == 0) work.Wait();
    }
    work.Verify();
  };
  std::vector<std::thread> threads;
  for (int i = 0; i < 3; ++i) threads.emplace_back(ask_and_launch);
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

static void TinyKernels() {
  Work work;
  for (; running; ReadyOnce()) {
    work.Launch(0);
    LogPace(work.launches);
  }
  work.Verify();
}

static void FullQueue() {
  Work work;
  for (int i = 0; running; ++i) {
    work.Launch(kMillisecond);
    if (i == 2000) ReadyOnce();
  }
  work.Verify();
}

// An asynchronous copy to pageable memory waits for the kernel before it.
static void HeldCopy() {
  Work work;
  while (running) {
    work.Launch(10 * kMillisecond);
    work.Verify();
    ReadyOnce();
  }
}

static void Graphs(bool capture_once) {
  constexpr int kKernels = 20;
  Work work;
  cudaGraphExec_t executable = nullptr;
  while (running) {
    if (executable == nullptr || !capture_once) {
      if (executable != nullptr) CHECK(cudaGraphExecDestroy(executable));
      executable = GraphOf(work.stream, [&] {
        for (int i = 0; i < kKernels; ++i) {
          work.Launch(kMillisecond / 10);
          usleep(1000);
        }
      });
      work.launches -= kKernels;
    }
    CHECK(cudaGraphLaunch(executable, work.stream));
    work.launches += kKernels;
    work.Wait();
    LogPace(work.launches);
    ReadyOnce();
  }
  work.Verify();
}

// Two threads are in captures from the start. One ends its own sooner, and goes on to launch.
static void TwoCaptures() {
  const auto capture = [](Work& work, TargetClock::duration length) {
    cudaGraph_t graph = nullptr;
    CHECK(cudaStreamBeginCapture(work.stream, cudaStreamCaptureModeRelaxed));
    for (const auto end = TargetClock::now() + length; TargetClock::now() < end; usleep(2000)) {
      work.Launch(0);
      ReadyOnce();
    }
    CHECK(cudaStreamEndCapture(work.stream, &graph));
    LaunchAndWait(kMillisecond);
  };
  Work first;
  Work second;
  first.Launch(0);
  first.Wait();
  std::thread other([&] { capture(second, 2s); });
  capture(first, 3s);
  other.join();
}

// The thread that begins and ends the capture is silent, while another launches into it.
static void SharedCapture() {
  Work work;
  work.Launch(0);
  work.Wait();
  GraphOf(work.stream, [&] {
    std::thread([&] {
      for (const auto end = TargetClock::now() + 2s; TargetClock::now() < end; usleep(2000)) {
        work.Launch(0);
        ReadyOnce();
      }
    }).join();
  });
  LaunchAndWait(kMillisecond);
}

static void Resets() {
  while (running) {
    // It loads the module before the new context has had any work.
    cudaFuncAttributes attributes{};
    CHECK(cudaFuncGetAttributes(&attributes, spin));
    Work work;
    for (int i = 0; i < 50; ++i) {
      work.Launch(10 * kMillisecond);
      work.Wait();
      ReadyOnce();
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
    std::fflush(stdout);
    ReadyOnce();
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
  ReadyOnce();
  while (running) usleep(1000);
  CHECK(cudaMemcpyAsync(flag, &one, sizeof one, cudaMemcpyHostToDevice, telling.stream));
  waiting.Wait();
}

// Tiny kernels, and on SIGUSR1 one beside them that ends only with the program.
static void TinyBesideEndless() {
  cudaStream_t stream = NewStream();
  int* flag = nullptr;
  CHECK(cudaMallocHost(&flag, sizeof *flag));
  *flag = 0;
  std::thread tiny([flag] {
    TinyKernels();
    *static_cast<volatile int*>(flag) = 1;
  });
  while (running && !told) usleep(1000);
  wait_for_flag<<<1, 1, 0, stream>>>(flag);
  CHECK(cudaStreamSynchronize(stream));
  tiny.join();
}

__device__ unsigned arrivals[2];

// It gives up after 20 s, so that a test that fails does not leave the GPU spinning.
__global__ void meet(int side, unsigned round) {
  atomicExch(&arrivals[side], round);
  const std::uint64_t limit = GpuClockNs() + 20'000'000'000;
  while (atomicAdd(&arrivals[1 - side], 0) < round) {
    if (GpuClockNs() > limit) __trap();
  }
}

// Two threads each launch a kernel that ends only once the other's has begun.
static void Pair() {
  std::atomic<unsigned> last_round{~0U};
  const auto side = [&](int which) {
    cudaStream_t stream = NewStream();
    for (unsigned round = 1; round <= last_round; ++round) {
      if (which == 0 && !running && last_round == ~0U) last_round = round + 1;
      usleep(which == 0 ? 1000 : 3000);
      meet<<<1, 1, 0, stream>>>(which, round);
      CHECK(cudaStreamSynchronize(stream));
      ReadyOnce();
    }
  };
  // Loading a kernel at its first launch waits for those that are running.
  meet<<<1, 1>>>(0, 0);
  CHECK(cudaDeviceSynchronize());
  std::thread other(side, 1);
  side(0);
  other.join();
}

// It leaves 64 MB free, and needs most of them again and again.
static void FullMemory() {
  Work work;
  work.Launch(kMillisecond);
  work.Wait();
  std::size_t free = 0;
  std::size_t total = 0;
  void* block = nullptr;
  CHECK(cudaMemGetInfo(&free, &total));
  CHECK(cudaMalloc(&block, free - (64 << 20)));
  for (; running; ReadyOnce()) {
    CHECK(cudaMalloc(&block, 40 << 20));
    work.Launch(10 * kMillisecond);
    work.Wait();
    CHECK(cudaFree(block));
  }
  work.Verify();
}

static void Idle() {
  Work work;
  work.Launch(kMillisecond);
  work.Wait();
  ReadyOnce();
  while (running) usleep(10000);
  work.Launch(kMillisecond);
  work.Verify();
}

int main(int argc, char** argv) {
  std::signal(SIGUSR1, [](int) { told = true; });
  if (argc > 2) pace_log = std::fopen(argv[2], "w");
  if (pace_log != nullptr) setlinebuf(pace_log);
  return RunCase(argc, argv,
                 {{"millisecond", [] { LaunchAndWait(kMillisecond); }},
                  {"tiny-kernels", TinyKernels},
                  {"pair", Pair},
                  {"full-memory", FullMemory},
                  {"spinning-wait", [] { LaunchAndWait(10 * kMillisecond); }},
                  {"blocking-wait", BlockingWait},
                  {"five-threads", FiveThreads<kMillisecond / 10>},
                  {"five-slow-threads", FiveThreads<3 * kMillisecond>},
                  {"queries", Queries},
                  {"long-wait", LongWait},
                  {"full-queue", FullQueue},
                  {"held-copy", HeldCopy},
                  {"graph", [] { Graphs(true); }},
                  {"capture", [] { Graphs(false); }},
                  {"two-captures", TwoCaptures},
                  {"shared-capture", SharedCapture},
                  {"resets", Resets},
                  {"polled-kernel", PolledKernel},
                  {"endless-kernel", EndlessKernel},
                  {"tiny-beside-endless", TinyBesideEndless},
                  {"idle", Idle}});
}
