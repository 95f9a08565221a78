// Programs that make the calls which a stop disturbs. None retries a call.
#include <linux/aio_abi.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <functional>
#include <thread>
#include <vector>

#include "tests/targets/target.h"

namespace {

using Pair = std::array<int, 2>;
using Wait = std::function<bool()>;  // Returns whether it ended with its timeout.

// SIGTERM is to interrupt nothing but this thread's wait.
void RunUntilTold(const std::vector<std::function<void()>>& loops) {
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &term, nullptr);
  for (const auto& loop : loops) std::thread(loop).detach();
  std::this_thread::sleep_for(20ms);
  Ready();
  int signal = 0;
  sigwait(&term, &signal);
}

Pair SocketPair() {
  Pair ends{};
  Require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "socketpair");
  return ends;
}

int WithTimeout(int socket, int option, std::chrono::milliseconds timeout) {
  const timeval value{0, timeout.count() * 1000};
  Require(setsockopt(socket, SOL_SOCKET, option, &value, sizeof value) == 0, "setsockopt");
  return socket;
}

int Listener() {
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  const sockaddr any{.sa_family = AF_UNIX};
  Require(bind(listener, &any, sizeof any.sa_family) == 0 && listen(listener, 1) == 0, "listen");
  return listener;
}

int FullSocket() {
  const int socket = SocketPair()[0];
  while (send(socket, "x", 1, MSG_DONTWAIT) == 1) {
  }
  return socket;
}

std::map<std::string, Wait> Waits(std::chrono::milliseconds timeout, int semaphore) {
  const timespec limit{0, timeout.count() * 1'000'000};
  const auto timed_out = [](long result) { return result == -1 && errno == EAGAIN; };
  aio_context_t context = 0;
  Require(syscall(SYS_io_setup, 1, &context) == 0, "io_setup");
  return {{"epoll_wait",
           [=, set = epoll_create1(0)] {
             epoll_event event{};
             return epoll_wait(set, &event, 1, static_cast<int>(timeout.count())) == 0;
           }},
          {"sigtimedwait",
           [=] {
             const sigset_t none{};
             return timed_out(sigtimedwait(&none, nullptr, &limit));
           }},
          {"semtimedop",
           [=] {
             sembuf take{0, -1, 0};
             return timed_out(semtimedop(semaphore, &take, 1, &limit)) || !running;
           }},
          {"io_getevents",
           [=] {
             io_event event{};
             return syscall(SYS_io_getevents, context, 1, 1, &event, &limit) == 0;
           }},
          {"recv",
           [=, socket = WithTimeout(SocketPair()[0], SO_RCVTIMEO, timeout)] {
             char byte = 0;
             return timed_out(recv(socket, &byte, 1, 0));
           }},
          {"send",
           [=, socket = WithTimeout(FullSocket(), SO_SNDTIMEO, timeout)] {
             return timed_out(send(socket, "x", 1, 0));
           }},
          {"accept", [=, socket = WithTimeout(Listener(), SO_RCVTIMEO, timeout)] {
             return timed_out(accept(socket, nullptr, nullptr));
           }}};
}

// One thread for each call, which works for 200 µs and then waits until the timeout. Prints how
// often a wait took nearly twice that, as one that was started again would.
template <int kMilliseconds>
void WorkAndWait() {
  constexpr std::chrono::milliseconds kTimeout{kMilliseconds};
  static std::atomic<int> waits = 0;
  static std::atomic<int> overlong = 0;
  const int semaphore = semget(IPC_PRIVATE, 1, 0600);
  std::vector<std::function<void()>> loops;
  for (const auto& call : Waits(kTimeout, semaphore)) {
    loops.emplace_back([=] {
      for (;; ++waits) {
        SpinFor(200us);
        const auto start = TargetClock::now();
        Require(call.second(), call.first.c_str());
        overlong += TargetClock::now() - start > kTimeout * 19 / 10 ? 1 : 0;
      }
    });
  }
  RunUntilTold(loops);
  std::printf("%d %d\n", waits.load(), overlong.load());
  running = false;
  semctl(semaphore, 0, IPC_RMID);
}

// A thread that waits to read a Unix socket is woken, for nothing, each time that the peer reads
// what another thread has written. Prints how many of its waits ended with their timeout.
void WaitAmidWakeUps() {
  static std::atomic<int> waits = 0;
  static std::atomic<std::atomic<int>*> passed = nullptr;  // In the frame of the thread that waits.
  const Pair ends = SocketPair();
  WithTimeout(ends[0], SO_RCVTIMEO, 400ms);
  const auto wait = [=] {
    std::atomic<int> count = 0;
    passed = &count;
    for (char byte = 0;; ++waits)
      Require(recv(ends[0], &byte, 1, 0) < 0 && errno == EAGAIN, "recv");
  };
  const auto disturb = [=] {
    for (char byte = 0;; SpinFor(200us)) {
      if (passed != nullptr) ++*passed;
      Require(write(ends[0], &byte, 1) == 1 && read(ends[1], &byte, 1) == 1, "pass a byte");
    }
  };
  RunUntilTold({wait, disturb});
  std::printf("%d\n", waits.load());
}

// On a core, or waiting for one.
std::chrono::nanoseconds TimeAwake() {
  std::int64_t on_core = 0;
  std::int64_t queued = 0;
  std::ifstream("/proc/thread-self/schedstat") >> on_core >> queued;
  return std::chrono::nanoseconds{on_core + queued};
}

// Works without a call between its waits, so that their frame stays intact. Prints the share of its
// time that it was asleep.
void WorkWithoutACall() {
  const int set = epoll_create1(0);
  Ready();
  const auto awake_before = TimeAwake();
  const auto first = TargetClock::now();
  for (epoll_event event{}; running;) {
    epoll_wait(set, &event, 1, 2);
    const std::uint64_t begin = __builtin_ia32_rdtsc();
    while (__builtin_ia32_rdtsc() - begin < 2'000'000) {
    }
  }
  const std::chrono::duration<double> all = TargetClock::now() - first;
  std::printf("%f\n", 1 - (TimeAwake() - awake_before) / all);
}

[[gnu::noinline]] void WriteOnce(int pipe) {
  std::array<char, 200'000> bytes{};
  Require(write(pipe, bytes.data(), bytes.size()) == std::ssize(bytes), "write");
}

// Nothing overwrites the frames of its one transfer.
void TransferOnceAndWork() {
  Pair piped{};
  Require(pipe(piped.data()) == 0, "pipe");
  std::thread([=] {
    std::this_thread::sleep_for(300ms);
    for (std::array<char, 4096> small{}; read(piped[0], small.data(), small.size()) > 0;) {
    }
  }).detach();
  Ready();
  WriteOnce(piped[1]);
  while (running) {
    SpinFor(1ms);
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace

int main(int argc, char** argv) {
  RunCase(argc, argv,
          {{"short-waits", WorkAndWait<1>},
           {"long-waits", WorkAndWait<300>},
           {"woken-waits", WaitAmidWakeUps},
           {"work-without-a-call", WorkWithoutACall},
           {"one-transfer", TransferOnceAndWork}});
  static_cast<void>(std::fflush(stdout));
  _exit(0);
}
