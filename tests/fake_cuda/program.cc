// Programs for the double of the driver, with known shares.
#include <pthread.h>
#include <sys/wait.h>

#include <thread>
#include <vector>

#include "tests/fake_cuda/calls.h"
#include "tests/targets/target.h"

constexpr auto kPeriod = 200ms;

// As in a program that links the runtime statically.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::noinline]] void cudaDeviceSynchronize() {
  cuCtxSynchronize_v2();
  NotATailCall();
}

// 30% on the host, 10% in a CUDA call, and 60% waiting for kernels of 40% and 20%.
void Phases(bool blocking) {
  cuInit(blocking);
  Ready();
  while (running) {
    const auto start = PeriodStart(kPeriod);
    SpinUntil(start + kPeriod * 3 / 10);      // The host phase.
    cuMemAlloc_v2(start + kPeriod * 4 / 10);  // The allocation.
    cuLaunchKernel("_Z5relaxPfi", start + kPeriod * 8 / 10);
    cuLaunchKernel("_Z6reducePf", start + kPeriod);
    cudaDeviceSynchronize();  // The wait.
  }
}

void LaunchAndWait() {
  while (running) {
    cuLaunchKernel("_Z5relaxPfi", TargetClock::now() + 1ms);
    cudaDeviceSynchronize();
  }
}

void FiveThreads() {
  cuInit(true);
  std::vector<std::thread> threads(5);
  for (std::thread& thread : threads) thread = std::thread(LaunchAndWait);
  Ready();
  for (std::thread& thread : threads) thread.join();
}

// It ends as most of NVIDIA's samples do.
void EndsWithAReset() {
  cuInit(true);
  for (int i = 0; i < 300; ++i) {
    cuLaunchKernel("_Z5relaxPfi", TargetClock::now() + 1ms);
    cudaDeviceSynchronize();
  }
  cuDevicePrimaryCtxReset_v2();
}

// On SIGUSR1, a further thread does `work`, and the double of CUPTI gives it no entry callbacks.
void WithoutEntries(void (*work)()) {
  static std::atomic<bool> told;
  static_cast<void>(std::signal(SIGUSR1, [](int) { told = true; }));
  cuInit(true);
  const std::jthread other([work] {
    pthread_setname_np(pthread_self(), "exits-only");
    while (running && !told) std::this_thread::sleep_for(1ms);
    work();
  });
  Ready();
  LaunchAndWait();
}

void LaunchThrice() {
  for (int i = 0; i < 3; ++i) cuLaunchKernel("_Z5relaxPfi", {});
}

// One call outlasts the gate's first deadline. Prints how long the other thread was first held.
void LongCall() {
  cuInit(true);
  std::thread other([] { cuMemAlloc_v2(TargetClock::now() + 2500ms); });
  Ready();
  TargetClock::duration held{};
  while (running && held < 300ms) {
    const auto start = TargetClock::now();
    cuLaunchKernel("_Z5relaxPfi", start + 1ms);
    cudaDeviceSynchronize();
    held = TargetClock::now() - start;
  }
  std::printf("held %ld ms\n", held / 1ms);
  other.detach();
  LaunchAndWait();
}

// Another thread has a capture open from the start, and makes no call until SIGUSR1 or the end.
void QuietCapture() {
  static std::atomic<bool> told;
  static_cast<void>(std::signal(SIGUSR1, [](int) { told = true; }));
  cuInit(true);
  const std::jthread other([] {
    cuStreamBeginCapture_v2();
    for (Ready(); running && !told;) std::this_thread::sleep_for(1ms);
    cuStreamEndCapture();
    std::puts("ended");
    static_cast<void>(std::fflush(stdout));
  });
  LaunchAndWait();
}

void Captures(int (*begin)()) {
  cuInit(true);
  Ready();
  while (running) {
    begin();
    for (int i = 0; i < 20; ++i) {
      cuLaunchKernel("_Z5relaxPfi", {});
      std::this_thread::sleep_for(2ms);
    }
    cuStreamEndCapture();
    cuLaunchKernel("_Z5relaxPfi", TargetClock::now() + 1ms);
    cudaDeviceSynchronize();
  }
}

// Two threads are in captures from the start, and one ends its own sooner.
void TwoCaptures() {
  cuInit(true);
  const auto capture = [](TargetClock::duration length) {
    cuStreamBeginCapture_v2();
    for (const auto end = TargetClock::now() + length; TargetClock::now() < end;) {
      cuLaunchKernel("_Z5relaxPfi", {});
      std::this_thread::sleep_for(2ms);
    }
    cuStreamEndCapture();
  };
  const std::jthread other(capture, 2s);
  Ready();
  capture(2500ms);
  LaunchAndWait();
}

[[gnu::noinline]] void Launch(int count) {
  for (int i = 0; i < count; ++i) cuLaunchKernelEx("_Z5relaxPfi", 200us);
  NotATailCall();
}

void Launchers() {
  cuInit(true);
  cuCtxCreate_v2();
  for (Ready(); running;) {
    Launch(45);  // Launcher A.
    Launch(5);   // Launcher B.
    cudaDeviceSynchronize();
  }
}

// 50,000 launches a second.
void OnlyLaunches() {
  cuInit(true);
  for (Ready(); running;) cuLaunchKernel("_Z5relaxPfi", {});
}

void TinyKernels() {
  cuInit(true);
  Ready();
  for (auto next = TargetClock::now(); running; SpinUntil(next += 20us)) {
    cuLaunchKernel("_Z5relaxPfi", TargetClock::now() + 10us);
  }
}

void Graphs(const char* name) {
  cuInit(true);
  for (Ready(); running; cuCtxSynchronize_v2()) cuGraphLaunch(name, 2ms);
}

void FullQueue() {
  cuInit(true);
  Launch(2000);
  for (Ready(); running; SpinFor(2us)) Launch(1);
}

// Half of the time, a kernel is running that ends only when the other thread launches one.
void Pair() {
  cuInit(true);
  for (Ready(); running;) {
    cuLaunchCooperativeKernel();
    std::thread other([] {
      std::this_thread::sleep_for(3ms);
      cuLaunchCooperativeKernel();
    });
    cudaDeviceSynchronize();
    other.join();
    std::this_thread::sleep_for(3ms);
  }
}

void NeverEnding() {
  cuInit(true);
  cuCtxCreate_v2();
  cuLaunchCooperativeKernel();
  for (Ready(); running;) std::this_thread::sleep_for(1ms);
}

// Its kernel runs until the program ends, and a graph keeps the agent from marking the queue.
void NeverEndingAfterAGraph() {
  void* graph = nullptr;
  cuGraphCreate(&graph);
  NeverEnding();
}

// The first launch is of 3 s, and comes while another thread is in a call of `other_call`.
void LongFirstKernel(TargetClock::duration other_call) {
  cuInit(true);
  const std::jthread other([=] { cuMemAlloc_v2(TargetClock::now() + other_call); });
  std::this_thread::sleep_for(20ms);
  cuLaunchKernel("_Z6reducePf", TargetClock::now() + 3s);
  std::this_thread::sleep_for(400ms);
  cudaDeviceSynchronize();
  for (int i = 0; i < 300; ++i) {
    cuLaunchKernelEx("_Z5relaxPfi", 1ms);
    cudaDeviceSynchronize();
  }
}

// It sleeps through one kernel that outlasts a profile of a second, and the wait for its record.
void Stuck() {
  cuInit(true);
  cuLaunchKernel_ptsz("_Z6reducePf", 1h);
  std::this_thread::sleep_for(4s);
}

// It ends on a kernel's fault.
void Faults() {
  cuInit(true);
  for (int i = 0; i < 100; ++i) {
    cuLaunchKernelEx("_Z5relaxPfi", 3ms);
    cudaDeviceSynchronize();
  }
  FakeKillContext();
}

// Its first launch is into a capture, and the GPU's first work comes a second later.
void CaptureFirst() {
  cuInit(true);
  cuStreamBeginCapture_v2();
  cuLaunchKernel("_Z5relaxPfi", {});
  cuStreamEndCapture();
  std::this_thread::sleep_for(1s);
  cuLaunchKernelEx("_Z5relaxPfi", 200ms);
  cudaDeviceSynchronize();
}

// On SIGUSR1 it forks, and only the child uses the GPU.
void ForksAWorker() {
  static std::atomic<bool> told;
  static_cast<void>(std::signal(SIGUSR1, [](int) { told = true; }));
  for (Ready(); running && !told;) std::this_thread::sleep_for(1ms);
  const pid_t worker = fork();
  if (worker == 0) return Launchers();
  while (running) std::this_thread::sleep_for(1ms);
  int status = 0;
  kill(worker, SIGTERM);
  Require(waitpid(worker, &status, 0) == worker && status == 0, "the worker");
}

// A short kernel now and then, and on SIGUSR1 a long one beside them.
void LongBesideShort() {
  static std::atomic<bool> told;
  static_cast<void>(std::signal(SIGUSR1, [](int) { told = true; }));
  cuInit(true);
  for (Ready(); running; std::this_thread::sleep_for(10ms)) {
    if (told.exchange(false)) cuLaunchKernel_ptsz("_Z6reducePf", 1h);
    cuLaunchKernelEx("_Z5relaxPfi", 100us);
  }
}

void ProfilerRanges() {
  cuInit(true);
  for (Ready(); running;) {
    cuProfilerStart();
    cuLaunchKernelEx("_Z5relaxPfi", 30ms);
    cudaDeviceSynchronize();  // Inside the range.
    cuProfilerStop();
    cuLaunchKernelEx("_Z6reducePf", 30ms);
    cudaDeviceSynchronize();  // Outside the range.
  }
}

void ShortRanges() {
  cuInit(true);
  for (Ready(); running;) {
    cuProfilerStart();
    cuLaunchKernelEx("_Z5relaxPfi", 100us);
    SpinUntil(TargetClock::now() + 500us);  // In the short range.
    cuProfilerStop();
    SpinUntil(TargetClock::now() + 500us);  // Between the short ranges.
  }
}

int main(int argc, char** argv) {
  return RunCase(argc, argv,
                 {{"spinning", [] { Phases(false); }},
                  {"blocking", [] { Phases(true); }},
                  {"five-threads", FiveThreads},
                  {"ends-with-a-reset", EndsWithAReset},
                  {"no-entries", [] { WithoutEntries(LaunchAndWait); }},
                  {"no-entries-briefly", [] { WithoutEntries(LaunchThrice); }},
                  {"long-call", LongCall},
                  {"launchers", Launchers},
                  {"tiny-kernels", TinyKernels},
                  {"only-launches", OnlyLaunches},
                  {"graphs", [] { Graphs("_Z5relaxPfi"); }},
                  {"loop-graph", [] { Graphs("loop"); }},
                  {"quiet-capture", QuietCapture},
                  {"full-queue", FullQueue},
                  {"pair", Pair},
                  {"never-ending", NeverEnding},
                  {"never-ending-after-a-graph", NeverEndingAfterAGraph},
                  {"long-first-kernel", [] { LongFirstKernel({}); }},
                  {"long-first-kernel-beside-a-call", [] { LongFirstKernel(300ms); }},
                  {"stuck", Stuck},
                  {"faults", Faults},
                  {"capture-first", CaptureFirst},
                  {"forks-a-worker", ForksAWorker},
                  {"long-beside-short", LongBesideShort},
                  {"profiler-ranges", ProfilerRanges},
                  {"short-ranges", ShortRanges},
                  {"two-captures", TwoCaptures},
                  {"recaptures", [] { Captures(cuStreamBeginRecaptureToGraph); }},
                  {"captures", [] { Captures(cuStreamBeginCapture_v2); }}});
}
