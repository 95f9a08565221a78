// Programs that notice when they are disturbed, and then exit with 1. None retries a call.
#include <link.h>
#include <malloc.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <array>
#include <cerrno>
#include <cfenv>
#include <cstdlib>
#include <thread>

#include "tests/targets/target.h"

namespace {

long Wakeups() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

// One long wait, which any stop would end with EINTR.
void NeverWoken() {
  const int set = epoll_create1(0);
  epoll_event event{};
  Ready();
  const long before = Wakeups();
  epoll_wait(set, &event, 1, -1);
  Require(!running, "epoll_wait ended early");
  Require(Wakeups() - before <= 1, "woken while blocked");
}

// Prints how many real-time signals it got.
void CountsSignals() {
  static std::atomic<int> count = 0;
  static_cast<void>(std::signal(SIGRTMIN, [](int) { ++count; }));
  Ready();
  while (running) SpinFor(1ms);
  std::printf("%d signals\n", count.load());
}

// Holds a pattern in the upper halves of AVX registers, in the red zone, and in flags.
[[gnu::noinline]] bool RegistersSurviveASpin() {
  alignas(32) static const std::array<std::uint64_t, 4> kPattern = {0x1111, 0x2222, 0x3333, 0x4444};
  alignas(32) static std::array<std::uint64_t, 4> vector;
  std::uint64_t scalar = 0;
  std::uint8_t carry = 0;
  asm volatile(
      "vmovdqa %[pattern], %%ymm9\n"
      "movq $0x55, -120(%%rsp)\n"
      "mov $0x5500, %%r11\n"
      "mov $1000000, %%ecx\n"
      "stc\n"
      "1: dec %%ecx\n"
      "jnz 1b\n"
      "setc %[carry]\n"
      "add -120(%%rsp), %%r11\n"
      "mov %%r11, %[scalar]\n"
      "vmovdqa %%ymm9, %[vector]\n"
      : [vector] "=m"(vector), [scalar] "=r"(scalar), [carry] "=q"(carry)
      : [pattern] "m"(kPattern)
      : "rcx", "r11", "xmm9", "cc");
  return vector == kPattern && scalar == 0x5555 && carry == 1;
}

void KeepsItsState() {
  static std::array<char, 65536> signal_stack;
  const stack_t wanted{.ss_sp = signal_stack.data(), .ss_size = signal_stack.size()};
  sigaltstack(&wanted, nullptr);
  sigset_t mask;
  sigemptyset(&mask);
  sigaddset(&mask, SIGWINCH);
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  std::fesetround(FE_UPWARD);
  Ready();
  while (running) {
    errno = 0x1234;
    Require(RegistersSurviveASpin(), "registers");
    Require(*const_cast<volatile int*>(&errno) == 0x1234, "errno");
    Require(std::fegetround() == FE_UPWARD, "rounding mode");
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    Require(sigismember(&mask, SIGWINCH) == 1 && sigismember(&mask, SIGINT) == 0, "signal mask");
    stack_t actual{};
    sigaltstack(nullptr, &actual);
    Require(actual.ss_sp == wanted.ss_sp && actual.ss_flags == 0, "alternate stack");
  }
}

// A long sleep that started over would take much longer.
template <int kMilliseconds>
void Sleeps() {
  constexpr std::chrono::milliseconds kTime{kMilliseconds};
  Ready();
  while (running) {
    const auto start = TargetClock::now();
    const int result = usleep(kMilliseconds * 1000);
    const auto slept = TargetClock::now() - start;
    Require(!running || (result == 0 && slept >= kTime), "usleep");
    Require(kTime < 500ms || slept < kTime * 3 / 2, "overslept");
  }
}

// Mostly inside malloc or free, with their lock held since there is a second thread.
void Allocates() {
  // A heap that shrinks and grows keeps the thread in the kernel, and nearly all stops land there.
  Require(mallopt(M_TRIM_THRESHOLD, 1 << 30) == 1, "mallopt");
  std::thread([] { pause(); }).detach();
  Ready();
  std::array<void*, 64> blocks{};
  for (std::size_t i = 0; running; ++i) {
    void*& block = blocks[i * 7 % blocks.size()];
    for (volatile int j = 0; j < 20;) j = j + 1;
    std::free(block);
    block = std::malloc(2000 + i * 131 % 50000);
  }
  _exit(0);
}

// Its only borrowable thread has a small stack in the middle of other data.
void CarvesItsOwnStack() {
  static std::array<char, 1 << 20> memory;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, memory.data() + (512 << 10), 32 << 10);
  pthread_t thread{};
  const auto spin = [](void*) -> void* {
    for (;;) SpinFor(1ms);
  };
  Require(pthread_create(&thread, &attributes, spin, nullptr) == 0, "pthread_create");
  Ready();
  while (running) poll(nullptr, 0, 5000);
  _exit(0);
}

void WaitsForASignal() {
  Ready();
  while (running) poll(nullptr, 0, -1);
}

void SleepsOnASecondThread() {
  std::thread other([] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    while (running) usleep(20'000);
  });
  WaitsForASignal();
  other.join();
}

void TurnsSecretive() {
  Ready();
  usleep(300'000);
  prctl(PR_SET_DUMPABLE, 0);
  for (int i = 0; i < 100; ++i) usleep(5000);
}

// Never leaves a callback from libc, which holds the loader's lock around it.
void StaysUnderLoaderLock() {
  dl_iterate_phdr(
      [](dl_phdr_info*, std::size_t, void*) {
        Ready();
        while (running) SpinFor(1ms);
        return 1;
      },
      nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  return RunCase(argc, argv,
                 {{"never-woken", NeverWoken},
                  {"counts-signals", CountsSignals},
                  {"keeps-its-state", KeepsItsState},
                  {"sleeps", Sleeps<5>},
                  {"sleeps-long", Sleeps<800>},
                  {"allocates", Allocates},
                  {"second-thread", SleepsOnASecondThread},
                  {"own-stack", CarvesItsOwnStack},
                  {"waits-for-a-signal", WaitsForASignal},
                  {"turns-secretive", TurnsSecretive},
                  {"under-loader-lock", StaysUnderLoaderLock}});
}
