// Ways of waiting for the GPU by asking it. This is its own double of the CUDA runtime, which is
// usually linked into the program too.
#include <sched.h>

#include <thread>

#include "tests/targets/target.h"

constexpr int kNotReady = 600;
constexpr auto kQueryTime = 5us;
TargetClock::time_point gpu_done;
int completions = 0;

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::noinline]] int cudaStreamQuery() {
  SpinFor(kQueryTime);
  int result = TargetClock::now() < gpu_done ? kNotReady : 0;
  asm volatile("" : "+r"(result));
  return result;
}

[[gnu::noinline]] bool IsDone() { return cudaStreamQuery() == 0; }
[[gnu::noinline]] void Work() { SpinFor(19 * kQueryTime); }

[[gnu::noinline]] void Spin() {
  while (cudaStreamQuery() == kNotReady) {
  }
}

[[gnu::noinline]] void Yield() {
  while (cudaStreamQuery() != 0) sched_yield();
}

[[gnu::noinline]] void Sleep() {
  for (int result = 0; (result = cudaStreamQuery()) != 0; std::this_thread::sleep_for(200us)) {
    Require(result == kNotReady, "query");
  }
}

[[gnu::noinline]] void ThroughAWrapper() {
  while (!IsDone()) {
  }
}

// In each period the host works, and waits for the last `percent` of it.
void InPeriods(TargetClock::duration period, int percent, void (*wait)()) {
  for (Ready(); running; wait()) {
    gpu_done = PeriodStart(period) + period;
    SpinUntil(gpu_done - period * percent / 100);
  }
}

// A twentieth of the time is in the query.
void AmongCalls() {
  gpu_done = TargetClock::time_point::max();
  for (Ready(); running; Work()) completions += cudaStreamQuery() == 0 ? 1 : 0;
}

void AmongInlineWork() {
  gpu_done = TargetClock::time_point::max();
  for (Ready(); running; SpinFor(19 * kQueryTime)) {
    if (cudaStreamQuery() == 0) std::puts("done");
  }
}

// It sleeps whatever the answer is.
void Heartbeat() {
  gpu_done = TargetClock::time_point::max();
  for (Ready(); running; usleep(1000)) completions += cudaStreamQuery();
}

int main(int argc, char** argv) {
  return RunCase(argc, argv,
                 {{"spin", [] { InPeriods(50ms, 60, Spin); }},
                  {"brief-spin", [] { InPeriods(1ms, 15, Spin); }},
                  {"yield", [] { InPeriods(50ms, 60, Yield); }},
                  {"sleep", [] { InPeriods(50ms, 60, Sleep); }},
                  {"wrapper", [] { InPeriods(50ms, 60, ThroughAWrapper); }},
                  {"among-calls", AmongCalls},
                  {"among-inline-work", AmongInlineWork},
                  {"heartbeat", Heartbeat}});
}
