// Programs with a rhythm that a careless sampler falls into step with. Each times its own phases,
// from SIGUSR1 on, and prints their shares of its threads' time when it ends. With $PHASE_LOG
// set, it also writes every phase to that file.
#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cstdlib>
#include <thread>
#include <vector>

#include "tests/targets/phase_log.h"
#include "tests/targets/target.h"

namespace {

using Moment = TargetClock::time_point;

enum Phase { kFirst, kSecond, kThird };
std::array<std::atomic<std::int64_t>, 3> phase_ns;
std::vector<LoggedPhase> logged;
std::atomic<std::size_t> logged_count;

// Charges the time since this thread's last call, or its first.
[[gnu::always_inline]] inline void Charge(Phase phase) {
  thread_local Moment last = TargetClock::now();
  const Moment now = TargetClock::now();
  phase_ns[phase] += (now - last).count();
  if (const std::size_t at = logged_count++; at < logged.size()) {
    logged[at] = {phase, last.time_since_epoch().count(), now.time_since_epoch().count()};
  }
  last = now;
}

[[gnu::always_inline]] inline void SleepUntil(Moment end) {
  const std::int64_t ns = end.time_since_epoch().count();
  const timespec until{ns / std::nano::den, ns % std::nano::den};
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, nullptr);
}

}  // namespace

template <typename Work>
[[gnu::noinline]] void First(Work work) {
  work();
  Charge(kFirst);
}

template <typename Work>
[[gnu::noinline]] void Second(Work work) {
  work();
  Charge(kSecond);
}

template <typename Work>
[[gnu::noinline]] void Third(Work work) {
  work();
  Charge(kThird);
}

namespace {

// Two kinds of work and a sleep, locked to the clock.
template <int kMilliseconds>
void Locked() {
  constexpr std::chrono::nanoseconds kPeriod = std::chrono::milliseconds(kMilliseconds);
  while (running) {
    const Moment start = PeriodStart(kPeriod);
    First([=] { SpinUntil(start + kPeriod * 20 / 100); });
    Second([=] { SpinUntil(start + kPeriod * 75 / 100); });
    Third([=] { SleepUntil(start + kPeriod); });
  }
}

void InSystemCalls() {
  const int zeros = open("/dev/zero", O_RDONLY);
  static std::array<char, 4096> page;
  while (running) {
    const Moment start = PeriodStart(1ms);
    First([=] {
      while (TargetClock::now() < start + 550us) {
        Require(read(zeros, page.data(), page.size()) == std::ssize(page), "read");
      }
    });
    Second([=] { SpinUntil(start + 750us); });
    Third([=] { SleepUntil(start + 1ms); });
  }
}

void TwoSleeps() {
  prctl(PR_SET_TIMERSLACK, 1UL);
  while (running) {
    First([] { SleepUntil(TargetClock::now() + 50us); });
    Second([] { SpinFor(200us); });
    Third([] { SleepUntil(TargetClock::now() + 400us); });
  }
}

// Setting the timer of each sleep is a good part of this cycle.
void QuickSleeps() {
  prctl(PR_SET_TIMERSLACK, 1UL);
  while (running) {
    First([] { SpinFor(15us); });
    Second([] { SpinFor(15us); });
    Third([] { SleepUntil(TargetClock::now() + 40us); });
  }
}

// A few microseconds of work between two system calls.
void QuickCalls() {
  const int null = open("/dev/null", O_WRONLY);
  while (running) {
    First([=] { Require(write(null, "x", 1) == 1, "write"); });
    Second([] { SpinFor(3us); });
    Third([] { SpinFor(1us); });
  }
}

// Answers a client in another process, which takes longer to ask than it takes to answer.
void Server() {
  std::array<int, 2> ends{};
  Require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "socketpair");
  char byte = 0;
  if (fork() == 0) {
    close(ends[0]);
    while (SpinFor(60us), send(ends[1], &byte, 1, MSG_NOSIGNAL) == 1) {
      while (recv(ends[1], &byte, 1, MSG_DONTWAIT) > 0) {
      }
    }
    _exit(0);
  }
  while (running) {
    First([&] { static_cast<void>(recv(ends[0], &byte, 1, 0)); });
    Second([] { SpinFor(35us); });
    Third([&] { static_cast<void>(send(ends[0], &byte, 1, 0)); });
  }
}

// The same kind of rhythm, in threads that each live for a tenth of a second.
void ShortLives() {
  while (running) {
    std::thread([] {
      Charge(kFirst);
      for (const Moment end = TargetClock::now() + 100ms; TargetClock::now() < end;) {
        First([] { SpinFor(100us); });
        Second([] { SpinFor(20us); });
        Third([] { SleepUntil(TargetClock::now() + 300us); });
      }
    }).join();
  }
}

std::chrono::nanoseconds GivenPeriod() {
  return std::chrono::microseconds(std::strtol(std::getenv("PERIOD_US"), nullptr, 10));
}

// Threads that each live for $PERIOD_US.
void BriefLives() {
  const std::chrono::nanoseconds life = GivenPeriod();
  while (running) {
    std::thread([=] {
      Charge(kFirst);
      First([=] { SpinFor(life * 3 / 10); });
      Second([=] { SpinFor(life / 2); });
      Third([=] { SpinFor(life / 5); });
    }).join();
  }
}

// Processes that each work for $PERIOD_US in Second(). The rest of a life counts as the first
// phase. Seen from here it seems longer than it is, so the second's share is a lower bound.
void BriefChildren() {
  const std::chrono::nanoseconds life = GivenPeriod();
  while (running) {
    const pid_t child = fork();
    if (child == 0) {
      Second([=] { SpinFor(life); });
      _exit(0);
    }
    const Moment start = TargetClock::now();
    waitpid(child, nullptr, 0);
    phase_ns[kFirst] += std::max(TargetClock::now() - start - life, 0ns).count();
    phase_ns[kSecond] += life.count();
  }
}

// $PERIOD_US long, and never asleep.
void Busy() {
  const std::chrono::nanoseconds period = GivenPeriod();
  while (running) {
    const Moment start = PeriodStart(period);
    First([=] { SpinUntil(start + period * 3 / 10); });
    Second([=] { SpinUntil(start + period); });
  }
}

// The workers sleep rather than spin, so that eight keep in step on any number of cores.
constexpr std::chrono::nanoseconds kTeamPeriod = 5ms;

void Worker(bool steady, Moment burst_end) {
  pthread_setname_np(pthread_self(), "worker");
  Charge(kFirst);
  if (burst_end != Moment{}) First([=] { SleepUntil(burst_end); });
  while (running && burst_end == Moment{}) {
    const Moment start = PeriodStart(kTeamPeriod);
    if (!steady) First([=] { SleepUntil(start + kTeamPeriod * 3 / 10); });
    Second([=] { SleepUntil(start + kTeamPeriod); });
  }
  NotATailCall();
}

void RunWorkers(int count, Moment burst_end) {
  std::vector<std::thread> workers(static_cast<std::size_t>(count));
  for (std::thread& worker : workers) worker = std::thread(Worker, false, burst_end);
  for (std::thread& worker : workers) worker.join();
}

void StartIdleThreads() {
  constexpr int kThreads = 3000;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 64 << 10);
  for (int i = 0; i < kThreads; ++i) {
    pthread_t thread{};
    const auto idle = [](void*) -> void* {
      while (true) pause();
    };
    Require(pthread_create(&thread, &attributes, idle, nullptr) == 0, "pthread_create");
    pthread_setname_np(thread, "idle");
  }
}

// One worker always, and seven more for a quarter of the time.
void Bursts() {
  std::thread steady(Worker, true, Moment{});
  constexpr std::chrono::nanoseconds kPeriod = 2 * kTeamPeriod;
  while (running) {
    const Moment start = PeriodStart(kPeriod) + kPeriod;
    SleepUntil(start);
    RunWorkers(7, start + kPeriod / 4);
  }
  steady.join();
}

}  // namespace

int main(int argc, char** argv) {
  static_cast<void>(std::signal(SIGUSR1, [](int) {
    for (auto& ns : phase_ns) ns = 0;
  }));
  const char* log = std::getenv("PHASE_LOG");
  if (log != nullptr) logged.resize(2'000'000);
  if (argc > 1 && std::string_view{argv[1]} == "among_idle_threads") StartIdleThreads();
  Ready();
  RunCase(argc, argv,
          {{"locked_1ms", Locked<1>},
           {"locked_10ms", Locked<10>},
           {"among_idle_threads", Locked<10>},
           {"system_calls", InSystemCalls},
           {"two_sleeps", TwoSleeps},
           {"quick_sleeps", QuickSleeps},
           {"quick_calls", QuickCalls},
           {"server", Server},
           {"brief_children", BriefChildren},
           {"short_lives", ShortLives},
           {"brief_lives", BriefLives},
           {"busy", Busy},
           {"lock_step", [] { RunWorkers(8, {}); }},
           {"bursts", Bursts}});
  if (log != nullptr) {
    const std::size_t bytes = logged_count * sizeof(LoggedPhase);
    Require(logged_count <= logged.size() &&
                write(creat(log, 0644), logged.data(), bytes) == static_cast<ssize_t>(bytes),
            "log");
  }
  const auto all = static_cast<double>(phase_ns[kFirst] + phase_ns[kSecond] + phase_ns[kThird]);
  for (const auto& ns : phase_ns) std::printf("%f\n", static_cast<double>(ns) / all);
}
