// A busy thread beside a sleeping one. After SIGUSR1 it does one thing out of the ordinary, wholly
// between two multiples of 50 ms, and prints when that was set off, began and ended.
#include <dlfcn.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <thread>

#include "tests/targets/target.h"

namespace {

std::atomic<bool> is_asked = false;
TargetClock::time_point set_off_at;
sem_t alarm_clock;

// Returns when it is time.
void Calm() {
  static_cast<void>(std::signal(SIGUSR1, [](int) { is_asked = true; }));
  Ready();
  while (!is_asked) SpinFor(1ms);
  SpinUntil(PeriodStart(100ms) + 102ms);
  set_off_at = TargetClock::now();
}

void Tell(TargetClock::time_point began) {
  for (const TargetClock::time_point time : {set_off_at, began, TargetClock::now()})
    std::printf("%ld ", time.time_since_epoch().count());
  std::puts("done");
  static_cast<void>(std::fflush(stdout));
}

void Work() {
  const TargetClock::time_point began = TargetClock::now();
  SpinUntil(set_off_at + 46ms);
  Tell(began);
}

void BusyToTheEnd() {
  while (running) SpinFor(1ms);
}

void WakeTheSleeper() {
  Calm();
  sem_post(&alarm_clock);
  std::this_thread::sleep_until(set_off_at + 47ms);
  BusyToTheEnd();
}

void StartAThread() {
  Calm();
  std::thread(Work).join();
  BusyToTheEnd();
}

void StartAChild() {
  Calm();
  if (fork() == 0) {
    Work();
    _exit(0);
  }
  wait(nullptr);
  BusyToTheEnd();
}

void SwitchOften() {
  Calm();
  while (TargetClock::now() < set_off_at + 46ms) std::this_thread::sleep_for(80us);
  Tell(set_off_at);
  BusyToTheEnd();
}

void Rename() {
  Calm();
  prctl(PR_SET_NAME, "renamed");
  Work();
  BusyToTheEnd();
}

// This one goes on: it works and sleeps under more stack than the kernel copies.
[[gnu::noinline]] void TakeTurnsFarDown() {
  std::array<char, 100'000> ballast{};
  while (running) {
    asm volatile("" : : "r"(ballast.data()) : "memory");
    SpinFor(20ms);
    std::this_thread::sleep_for(20ms);
  }
}

void GoDeep() {
  Calm();
  Work();
  TakeTurnsFarDown();
}

// Nothing of $PLUGIN is left by the end of the sleep.
void VisitALibrary() {
  Calm();
  void* plugin = dlopen(std::getenv("PLUGIN"), RTLD_NOW);
  Require(plugin != nullptr, "dlopen");
  const auto work = reinterpret_cast<void (*)()>(dlsym(plugin, "PluginWork"));
  const TargetClock::time_point began = TargetClock::now();
  while (TargetClock::now() < set_off_at + 41ms) work();
  Tell(began);
  dlclose(plugin);
  BusyToTheEnd();
}

// This one comes at the end of its 50 ms, so that their stacks are of a program that is gone.
void Exec() {
  Calm();
  Work();
  execl("/proc/self/exe", "surprises", "busy", nullptr);
}

void Exit() {
  Calm();
  Work();
}

}  // namespace

int main(int argc, char** argv) {
  sem_init(&alarm_clock, 0, 0);
  std::thread([] {
    while (sem_wait(&alarm_clock) == 0) Work();
  }).detach();
  return RunCase(argc, argv,
                 {{"sleeper", WakeTheSleeper},
                  {"thread", StartAThread},
                  {"child", StartAChild},
                  {"switches", SwitchOften},
                  {"rename", Rename},
                  {"deep", GoDeep},
                  {"library", VisitALibrary},
                  {"exec", Exec},
                  {"busy", BusyToTheEnd},
                  {"exit", Exit}});
}
