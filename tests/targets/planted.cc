// Programs that one line holds back, each beside a decoy: a busy thread that nothing waits for.
#include <sys/prctl.h>
#include <sys/wait.h>

#include <condition_variable>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "tests/targets/target.h"

namespace {

[[gnu::noinline]] void Decoy() {
  for (;;) {
    SpinFor(6ms);
    std::this_thread::sleep_for(2ms);
  }
}

void BeginWithDecoy() {
  std::thread(Decoy).detach();
  Ready();
}

std::mutex mutex;

[[gnu::noinline]] void Checkpoint() {
  for (;;) {
    {
      const std::lock_guard lock(mutex);
      usleep(40'000);  // Holds the mutex.
    }
    usleep(4'000);
  }
}

[[gnu::noinline]] void Serve() {
  for (;;) {
    usleep(200);
    const std::lock_guard lock(mutex);  // Wants the mutex.
  }
}

void Mutex() {
  std::thread(Checkpoint).detach();
  for (int i = 0; i < 3; ++i) std::thread(Serve).detach();
  BeginWithDecoy();
  while (running) usleep(100'000);
  _exit(0);
}

std::shared_mutex table;

[[gnu::noinline]] void Rewrite() {
  for (;;) {
    {
      const std::lock_guard lock(table);
      usleep(40'000);  // Holds the table.
    }
    usleep(4'000);
  }
}

void ReadersAndWriter() {
  std::thread(Rewrite).detach();
  BeginWithDecoy();
  while (running) {
    usleep(200);
    const std::shared_lock lock(table);  // Wants the table.
  }
  _exit(0);
}

[[gnu::noinline]] void Fetch(bool slow) {
  if (slow) usleep(60'000);  // Is joined.
  asm volatile("");
}

// Prints the mean length of a step, in microseconds.
template <bool kSlow>
void Joins() {
  BeginWithDecoy();
  const auto began = std::chrono::steady_clock::now();
  long steps = 0;
  for (; running; ++steps) {
    std::thread(Fetch, kSlow).join();  // Joins.
    usleep(30'000);
  }
  std::printf("%ld\n", (std::chrono::steady_clock::now() - began) / steps / 1us);
  std::fflush(stdout);
  _exit(0);
}

template <typename Run>
pid_t Fork(Run run) {
  const pid_t child = fork();
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  run();
  _exit(0);
}

void AwaitsChild() {
  Fork(Decoy);
  Ready();
  while (running) {
    const pid_t child = Fork([] {
      usleep(300'000);  // Is awaited.
    });
    waitpid(child, nullptr, 0);  // Awaits its child.
  }
}

void ReadsPipe() {
  Fork(Decoy);
  int ends[2] = {};
  if (pipe(ends) != 0) return;
  Fork([&] {
    close(ends[0]);
    do {
      usleep(40'000);  // Feeds the pipe.
    } while (write(ends[1], "x", 1) == 1);
  });
  close(ends[1]);
  Ready();
  for (char byte = 0; running;) {
    if (read(ends[0], &byte, 1) < 0) break;  // Reads the pipe.
  }
}

std::condition_variable produced;

[[gnu::noinline]] void Produce() {
  for (;;) {
    usleep(20'000);  // Produces.
    produced.notify_one();
  }
}

// With a decoy, either thread could be the one that it waits for.
template <bool kDecoy>
void Consumes() {
  std::thread(Produce).detach();
  kDecoy ? BeginWithDecoy() : Ready();
  while (running) {
    std::unique_lock lock(mutex);
    produced.wait(lock);  // Consumes.
  }
  _exit(0);
}

void Sleeps() {
  BeginWithDecoy();
  while (running) {
    SpinFor(14ms);
    usleep(40'000);  // Sleeps.
  }
  _exit(0);
}

}  // namespace

int main(int argc, char** argv) {
  return RunCase(argc, argv,
                 {{"mutex", Mutex},
                  {"rwlock", ReadersAndWriter},
                  {"join", Joins<true>},
                  {"join-mended", Joins<false>},
                  {"child", AwaitsChild},
                  {"pipe", ReadsPipe},
                  {"condition", Consumes<false>},
                  {"unclear-condition", Consumes<true>},
                  {"sleep", Sleeps}});
}
