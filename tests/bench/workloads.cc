// Programs that count their work in a shared file, so that a benchmark can read their pace.
//
//   bench_workloads CASE COUNTER_FILE [IDLE_THREADS]
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>

#include <array>
#include <cstdint>
#include <thread>
#include <utility>

#include "tests/targets/target.h"

namespace {

struct Counters {
  std::atomic<std::uint64_t> work;
  std::atomic<std::uint64_t> gaps;  // Times that the thread lost its core, as to an interrupt.
  std::atomic<std::uint64_t> gap_ns;
};
Counters* counters = nullptr;

void Add(std::atomic<std::uint64_t>& counter, std::uint64_t amount) {
  counter.store(counter + amount, std::memory_order_relaxed);
}

void Count() { Add(counters->work, 1); }

// A chain of dependent steps, whose pace hardly depends on what the rest of the machine does. A
// round takes under half a microsecond. A gap of milliseconds is the hypervisor's doing.
[[gnu::noinline]] void Compute() {
  std::uint64_t x = 1;
  Ready();
  for (auto last = TargetClock::now(); running; Count()) {
    for (int i = 0; i < 200; ++i) {
      x = x * x + 1;
      asm volatile("" : "+r"(x));
    }
    const auto now = TargetClock::now();
    if (const auto gap = now - std::exchange(last, now); gap > 2us && gap < 1ms) {
      Add(counters->gaps, 1);
      Add(counters->gap_ns, static_cast<std::uint64_t>(gap / 1ns));
    }
  }
}

template <int Depth>
[[gnu::noinline]] void Descend() {
  std::array<char, 128> locals{};
  if constexpr (Depth == 0) {
    Compute();
  } else {
    Descend<Depth - 1>();
  }
  asm volatile("" : : "r"(locals.data()) : "memory");
}

// Takes the `nth` of the cores that the process may use.
void PinTo(int nth, const cpu_set_t& allowed) {
  for (std::size_t core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &allowed) || nth-- != 0) continue;
    cpu_set_t only{};
    CPU_SET(core, &only);
    Require(sched_setaffinity(0, sizeof only, &only) == 0, "sched_setaffinity");
  }
}

// Left to the scheduler, the pair would change between two paces that are several times apart.
void PingPong(int second_core) {
  cpu_set_t allowed{};
  std::array<int, 2> ping{};
  std::array<int, 2> pong{};
  Require(sched_getaffinity(0, sizeof allowed, &allowed) == 0, "sched_getaffinity");
  Require(pipe(ping.data()) == 0 && pipe(pong.data()) == 0, "pipe");
  std::thread echo([&] {
    PinTo(second_core, allowed);
    for (char byte = 0; read(ping[0], &byte, 1) == 1 && write(pong[1], &byte, 1) == 1;) {
    }
  });
  PinTo(0, allowed);
  char byte = 0;
  for (Ready(); running; Count()) {
    Require(write(ping[1], &byte, 1) == 1 && read(pong[0], &byte, 1) == 1, "ping");
  }
  close(ping[1]);
  echo.join();
}

}  // namespace

int main(int argc, char** argv) {
  Require(argc >= 3, "usage");
  void* page = mmap(nullptr, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED,
                    open(argv[2], O_RDWR | O_CLOEXEC), 0);
  Require(page != MAP_FAILED, argv[2]);
  counters = static_cast<Counters*>(page);
  for (long idle = argc > 3 ? std::strtol(argv[3], nullptr, 10) : 0; idle > 0; --idle) {
    std::thread(pause).detach();
  }
  return RunCase(argc, argv,
                 {{"busy", Descend<23>},
                  {"ping-pong-on-one-core", [] { PingPong(0); }},
                  {"ping-pong-on-two-cores", [] { PingPong(1); }}});
}
