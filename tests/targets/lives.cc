// Programs whose threads and images come and go.
#include <pthread.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <cstdlib>
#include <thread>

#include "tests/targets/target.h"

[[gnu::noinline]] void Work(TargetClock::duration time) {
  SpinFor(time);
  NotATailCall();
}

// Runs in other processes only.
[[gnu::noinline]] void Stranger(TargetClock::duration time) {
  SpinFor(time + 1ns);
  NotATailCall();
}

// The parent of a vfork sleeps uninterruptibly until the child has gone.
[[gnu::noinline]] void WaitInStateD(const timespec& time) {
  // NOLINTNEXTLINE(bugprone-unsafe-functions): it is what is being tested.
  const pid_t child = vfork();  // NOLINT(clang-analyzer-security.insecureAPI.vfork)
  if (child == 0) {
    nanosleep(&time, nullptr);
    _exit(0);
  }
  Require(waitpid(child, nullptr, 0) == child || !running, "waitpid");
}

void StaysInStateD() {
  std::thread([] {
    prctl(PR_SET_NAME, "stuck");
    while (running) WaitInStateD({.tv_sec = 2});
  }).detach();
  std::this_thread::sleep_for(20ms);
  Ready();
  while (running) Work(1ms);
  _exit(0);
}

void Forks() {
  Ready();
  while (running) {
    Work(300us);
    WaitInStateD({.tv_nsec = 300'000});
    pid_t child = fork();
    if (child == 0) {
      Stranger(500us);
      _exit(7);
    }
    int status = 0;
    Require(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7, "fork");
    std::string name = "/bin/true";
    const std::array<char*, 2> arguments = {name.data(), nullptr};
    Require(posix_spawn(&child, name.c_str(), nullptr, nullptr, arguments.data(), environ) == 0 &&
                waitpid(child, &status, 0) == child && status == 0,
            "posix_spawn");
  }
}

// Has one live child at a time, and reaps none.
void LeavesZombies() {
  for (int i = 0; i < 300; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      Work(5ms);
      _exit(0);
    }
    siginfo_t info{};
    Require(waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WNOWAIT) == 0, "waitid");
  }
  std::this_thread::sleep_for(300ms);
  while (wait(nullptr) > 0) {
  }
}

// Prints how many threads it has had.
void Churns() {
  Ready();
  int count = 0;
  for (std::array<std::thread, 4> threads; running; count += 4) {
    for (std::thread& thread : threads) thread = std::thread(Work, 100us);
    for (std::thread& thread : threads) thread.join();
  }
  std::printf("%d\n", count);
}

// A thread that wakes every second or sooner is polled at every instant.
template <int kThreads, int kSleepSeconds>
void ChurnsInACrowd() {
  for (int i = 0; i < kThreads; ++i) {
    std::thread([] {
      for (;;) std::this_thread::sleep_for(kSleepSeconds * 1s + 50ms);
    }).detach();
  }
  Churns();
}

template <int kAfterMilliseconds>
void LosesItsLeader() {
  std::thread([] {
    prctl(PR_SET_NAME, "heir");
    std::this_thread::sleep_for(20ms);
    Ready();
    while (running) Work(1ms);
    _exit(0);
  }).detach();
  Work(std::chrono::milliseconds(kAfterMilliseconds));
  syscall(SYS_exit, 0);
}

// Replaces itself $LEFT times, from the main thread and from another in turn, and exits with 42.
void Execs() {
  const char* inherited = std::getenv("LEFT");
  const long left = inherited != nullptr ? std::strtol(inherited, nullptr, 10) : 40;
  if (inherited == nullptr) Ready();
  if (left == 0) _exit(42);
  setenv("LEFT", std::to_string(left - 1).c_str(), 1);
  const auto replace = [&] {
    Work(inherited == nullptr ? 500ms : 20ms);
    execl("/proc/self/exe", "lives", "execs", nullptr);
    Require(false, "exec");
  };
  const auto keep_busy = [] {
    for (;;) Work(1ms);
  };
  const bool from_main = left % 2 == 0;
  std::thread([&] { from_main ? keep_busy() : replace(); }).detach();
  from_main ? replace() : keep_busy();
}

// Two threads that wake each other as fast as they can. Prints how often.
void PlaysPingPong() {
  std::array<int, 2> there{};
  std::array<int, 2> back{};
  Require(pipe(there.data()) == 0 && pipe(back.data()) == 0, "pipe");
  std::thread([=] {
    for (char ball = 0; read(there[0], &ball, 1) == 1 && write(back[1], &ball, 1) == 1;) {
    }
  }).detach();
  Ready();
  long count = 0;
  for (char ball = 0; running; ++count) {
    Require(write(there[1], &ball, 1) == 1 && read(back[0], &ball, 1) == 1, "ping-pong");
  }
  std::printf("%ld\n", count);
}

// Two threads on one core that yield to each other.
void Yields() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
  sched_setaffinity(0, sizeof one, &one);
  const auto yield = [] {
    while (running) sched_yield();
  };
  std::thread(yield).detach();
  Ready();
  yield();
}

void Crowds() {
  for (int i = 0; i < 400; ++i) {
    std::thread([] {
      for (;;) std::this_thread::sleep_for(20ms);
    }).detach();
  }
  Ready();
  while (running) std::this_thread::sleep_for(20ms);
  _exit(0);
}

int main(int argc, char** argv) {
  return RunCase(argc, argv,
                 {{"state-d", StaysInStateD},
                  {"forks", Forks},
                  {"zombies", LeavesZombies},
                  {"churns", Churns},
                  {"churns-in-a-crowd", ChurnsInACrowd<400, 0>},
                  {"churns-in-a-throng", ChurnsInACrowd<6000, 1000>},
                  {"zombie-leader", LosesItsLeader<0>},
                  {"dying-leader", LosesItsLeader<400>},
                  {"execs", Execs},
                  {"ping-pong", PlaysPingPong},
                  {"yields", Yields},
                  {"crowds", Crowds},
                  {"stranger", [] { Stranger(60s); }}});
}
