// What the programs that tests sample have in common.
#pragma once

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <map>
#include <string>

using namespace std::chrono_literals;
using TargetClock = std::chrono::steady_clock;

inline std::atomic<bool> running = true;

inline void Ready() {
  std::puts("ready");
  static_cast<void>(std::fflush(stdout));
}

// Phases end at fixed times on the clock, so their shares hold however fast the machine is.
[[gnu::always_inline]] inline void SpinUntil(TargetClock::time_point end) {
  while (TargetClock::now() < end) {
    for (int i = 0; i < 200; ++i) asm volatile("");
  }
}

[[gnu::always_inline]] inline void SpinFor(TargetClock::duration time) {
  SpinUntil(TargetClock::now() + time);
}

// The start of the period that the clock is in.
inline TargetClock::time_point PeriodStart(TargetClock::duration period) {
  const TargetClock::time_point now = TargetClock::now();
  return now - now.time_since_epoch() % period;
}

// Keeps the call before it from becoming a jump, which would take its caller off the stack.
[[gnu::always_inline]] inline void NotATailCall() { asm volatile(""); }

inline void Require(bool condition, const char* what) {
  if (condition) return;
  std::perror(what);
  _exit(1);
}

// Runs the case that the first argument names. Cases end when SIGTERM clears `running`.
inline int RunCase(int argc, char** argv, const std::map<std::string, void (*)()>& cases) {
  Require(argc >= 2 && cases.count(argv[1]) == 1, "unknown case");
  static_cast<void>(std::signal(SIGTERM, [](int) { running = false; }));
  cases.at(argv[1])();
  return 0;
}
