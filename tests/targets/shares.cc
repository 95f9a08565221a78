// Programs whose shares are known beforehand.
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>

#include <cstdlib>
#include <thread>
#include <vector>

#include "tests/targets/target.h"

constexpr auto kPeriod = 40ms;

[[gnu::noinline]] void Heavy(TargetClock::time_point end) {
  SpinUntil(end);  // Heavy's loop.
}

[[gnu::noinline]] void Light(TargetClock::time_point end) {
  SpinUntil(end + 1ns);  // Different, so that the two are not folded into one.
}

void ThreeToOne() {
  Ready();
  while (running) {
    const auto start = PeriodStart(kPeriod);
    Heavy(start + kPeriod * 3 / 4);  // Three quarters.
    Light(start + kPeriod);          // One quarter.
  }
}

[[gnu::noinline]] void Nap(TargetClock::time_point end) {
  std::this_thread::sleep_until(end);  // The nap.
  NotATailCall();
}

void HalfAsleep() {
  Ready();
  while (running) {
    const auto start = PeriodStart(5 * kPeriod);
    Heavy(start + 5 * kPeriod / 2);
    Nap(start + 5 * kPeriod);  // Half asleep.
  }
}

[[gnu::always_inline]] inline void Inlined(TargetClock::time_point end) {
  SpinUntil(end);  // In the inlined function.
}

void TwoCallSites() {
  Ready();
  while (running) {
    const auto start = PeriodStart(kPeriod);
    Inlined(start + kPeriod * 4 / 5);  // Four fifths.
    Inlined(start + kPeriod);          // One fifth.
  }
}

[[gnu::noinline]] void Recurse(int depth) {
  if (depth > 0) {
    Recurse(depth - 1);  // The recursion.
  } else {
    Ready();
    while (running) SpinFor(1ms);
  }
  NotATailCall();
}

[[gnu::noinline]] void ReadTheClock() {
  Ready();
  timespec now{};
  while (running) clock_gettime(CLOCK_MONOTONIC, &now);  // Into the vDSO.
}

// Blocks under frames of several shapes, which need rbp if built with frame pointers.
[[gnu::noinline]] void Innermost(int a, int b, int c, int d, int e, int f, int g, int h) {
  volatile char buffer[300];
  buffer[0] = static_cast<char>(a + b + c + d + e + f + g + h);
  while (running) poll(nullptr, 0, buffer[0] - 1);  // The blocking call.
}

[[gnu::noinline]] void Blocked() {
  Ready();
  const int zero = running ? 0 : 1;
  Innermost(zero, zero, zero, zero, zero, zero, zero, zero);  // Above the blocking call.
  NotATailCall();
}

// Each call spends several milliseconds in the kernel, where a stop cannot land.
[[gnu::noinline]] void InKernel(TargetClock::time_point end) {
  constexpr std::size_t kSize = 8 << 20;
  while (TargetClock::now() < end) {
    munmap(mmap(nullptr, kSize, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
           kSize);
  }
}

// Prints the share of its time that it spent in InKernel().
void LongSystemCalls() {
  Ready();
  const auto first = TargetClock::now();
  TargetClock::duration inside{};
  while (running) {
    const auto start = TargetClock::now();
    InKernel(start + 10ms);
    const auto took = TargetClock::now() - start;
    inside += took;
    Heavy(start + 2 * took);
  }
  std::printf("%f\n", std::chrono::duration<double>(inside) / (TargetClock::now() - first));
}

[[gnu::noinline]] void Worker(int number) {
  pthread_setname_np(pthread_self(), ("worker-" + std::to_string(number)).c_str());
  while (running) {
    const auto start = PeriodStart(5 * kPeriod);
    if (number == 0) Heavy(start + 5 * kPeriod / 2);
    Nap(start + 5 * kPeriod);
  }
}

[[gnu::noinline]] void Sleeper() {
  pthread_setname_np(pthread_self(), "sleeper");
  while (running) Nap(TargetClock::now() + 500ms);
}

// Four workers, of which one runs half the time, and two sleepers.
void Pool() {
  std::vector<std::thread> threads;
  threads.reserve(6);
  for (int i = 0; i < 4; ++i) threads.emplace_back(Worker, i);
  for (int i = 0; i < 2; ++i) threads.emplace_back(Sleeper);
  std::this_thread::sleep_for(50ms);
  Ready();
  for (std::thread& thread : threads) thread.join();
}

[[gnu::noinline]] void ShortLived() {
  SpinFor(20ms);
  NotATailCall();
}

void NewThreads() {
  Ready();
  while (running) std::thread(ShortLived).join();
}

// Loads $PLUGIN when it gets SIGUSR1, and stays in it.
void LoadsLibrary() {
  static std::atomic<bool> told = false;
  static_cast<void>(std::signal(SIGUSR1, [](int) { told = true; }));
  Ready();
  while (!told) SpinFor(1ms);
  void* plugin = dlopen(std::getenv("PLUGIN"), RTLD_NOW);
  Require(plugin != nullptr, "dlopen");
  const auto work = reinterpret_cast<void (*)()>(dlsym(plugin, "PluginWork"));
  while (running) work();
}

int main(int argc, char** argv) {
  return RunCase(argc, argv,
                 {{"three-to-one", ThreeToOne},
                  {"half-asleep", HalfAsleep},
                  {"two-call-sites", TwoCallSites},
                  {"recursion", [] { Recurse(200); }},
                  {"vdso", ReadTheClock},
                  {"blocked", Blocked},
                  {"long-system-calls", LongSystemCalls},
                  {"pool", Pool},
                  {"new-threads", NewThreads},
                  {"loads-library", LoadsLibrary}});
}
