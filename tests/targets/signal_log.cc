// Prints "ready PID", and then "got NUMBER VALUE" for each signal. Ends with status 7 at the value
// -1. With an argument, it first makes a process group of its own.
#include "tests/targets/target.h"

int main(int argc, char** /*argv*/) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  if (argc > 1) setpgid(0, 0);
  std::printf("ready %d\n", getpid());
  for (siginfo_t info{}; std::fflush(stdout) == 0;) {
    if (sigwaitinfo(&all, &info) < 0) continue;
    const int value = info.si_code == SI_QUEUE ? info.si_int : 0;
    if (value == -1) return 7;
    std::printf("got %d %d\n", info.si_signo, value);
  }
  return 1;
}
