// Calls that are still under way when something else happens to them. Each case exits with 1 unless
// the call ends as it would unprofiled, and prints how many rounds it made.
#include <fcntl.h>
#include <linux/bpf.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <functional>
#include <numeric>
#include <thread>
#include <vector>

#include "tests/targets/target.h"

namespace {

using Pair = std::array<int, 2>;

constexpr std::size_t kSize = 4 << 20;
constexpr int kTimes = 12;
constexpr int kPipeSize = 1 << 20;
std::vector<std::uint32_t> large(kSize / sizeof(std::uint32_t));

// SIGTERM must not interrupt a call, so it is only looked for.
void Repeat(const std::function<void()>& round) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::iota(large.begin(), large.end(), 0);
  Ready();
  int rounds = 0;
  for (; sigpending(&signals) == 0 && sigismember(&signals, SIGTERM) == 0; ++rounds) round();
  std::printf("%d\n", rounds);
}

// Filling it takes long enough for many a stop to land there.
Pair LargePipe() {
  Pair ends{};
  Require(pipe(ends.data()) == 0 && fcntl(ends[1], F_SETPIPE_SZ, kPipeSize) == kPipeSize, "pipe");
  return ends;
}

void AwaitSleep(pid_t tid) {
  const std::string path = "/proc/self/task/" + std::to_string(tid) + "/wchan";
  for (std::array<char, 64> place{};; std::this_thread::sleep_for(200us)) {
    const int file = open(path.c_str(), O_RDONLY);
    const ssize_t size = read(file, place.data(), place.size());
    close(file);
    const std::string_view name(place.data(), static_cast<std::size_t>(std::max(size, 0L)));
    if (name.find("pipe_w") != std::string_view::npos || name.starts_with("sock_alloc")) return;
  }
}

void ReadAll(int from, std::size_t size, TargetClock::duration pause = 0s) {
  std::vector<std::uint32_t> all(size / sizeof(std::uint32_t));
  for (std::size_t done = 0; done < size; std::this_thread::sleep_for(pause)) {
    const ssize_t count = read(from, reinterpret_cast<char*>(all.data()) + done, size - done);
    Require(count > 0, "read");
    done += static_cast<std::size_t>(count);
  }
  Require(std::equal(all.begin(), all.end(), large.begin()), "bytes");
}

[[gnu::noinline]] void WriteAll(int to) {
  Require(write(to, large.data(), kSize) == kSize, "write");
}

void WritesToASlowReader() {
  const Pair ends = LargePipe();
  Repeat([=] {
    const std::jthread reader(ReadAll, ends[0], kSize, 5ms);
    WriteAll(ends[1]);
  });
}

[[gnu::noinline]] void WriteManyTimes(int to) {
  const std::vector<iovec> parts(kTimes, {large.data(), kSize});
  Require(writev(to, parts.data(), kTimes) == kTimes * kSize, "writev");
}

// One write, which is busy for a while and then waits until SIGUSR1 has come.
void WritesUntilReleased() {
  const Pair ends = LargePipe();
  sigset_t release;
  sigemptyset(&release);
  sigaddset(&release, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &release, nullptr);
  Repeat([=] {
    const std::jthread reader([=] {
      for (int i = 1; i < kTimes; ++i) ReadAll(ends[0], kSize);
      int signal = 0;
      pthread_setname_np(pthread_self(), "held");
      sigwait(&release, &signal);
      ReadAll(ends[0], kSize);
    });
    WriteManyTimes(ends[1]);
  });
}

// With SA_RESTART, as signal(3) gives, a write that has begun still ends at a signal.
void IsInterrupted() {
  static_cast<void>(std::signal(SIGUSR2, [](int) {}));
  const Pair ends = LargePipe();
  Repeat([=, writer = gettid()] {
    std::thread other([=] {
      AwaitSleep(writer);
      tgkill(getpid(), writer, SIGUSR2);
    });
    Require(write(ends[1], large.data(), kSize) == kPipeSize, "write");
    other.join();
    ReadAll(ends[0], kPipeSize);
  });
}

void GetsSignalsThatItIgnores() {
  const Pair ends = LargePipe();
  Repeat([=, writer = gettid()] {
    const std::jthread other([=] {
      for (int i = 0; i < 3; ++i) AwaitSleep(writer), tgkill(getpid(), writer, SIGWINCH);
      ReadAll(ends[0], kSize);
    });
    WriteAll(ends[1]);
  });
}

// Each of those signals would begin the timeout anew, if the thread were traced.
void TimesOutAmidIgnoredSignals() {
  std::thread([writer = gettid()] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    for (;; std::this_thread::sleep_for(2ms)) tgkill(getpid(), writer, SIGWINCH);
  }).detach();
  Repeat([] {
    Pair ends{};
    const timeval timeout{0, 10'000};
    Require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0 &&
                setsockopt(ends[1], SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0,
            "socketpair");
    Require(write(ends[1], large.data(), kSize) > 0, "write");
    std::ranges::for_each(ends, close);
  });
}

void IsCancelled() {
  Repeat([] {
    const Pair ends = LargePipe();
    std::atomic<pid_t> writer = 0;
    bool unwound = false;
    std::thread thread([&] {
      const std::unique_ptr<bool, void (*)(bool*)> guard(&unwound, [](bool* it) { *it = true; });
      writer = gettid();
      for (;;) static_cast<void>(write(ends[1], large.data(), kSize) < 0);
    });
    while (writer == 0) std::this_thread::yield();
    AwaitSleep(writer);
    pthread_cancel(thread.native_handle());
    thread.join();
    Require(unwound, "destructors");
    std::ranges::for_each(ends, close);
  });
}

// A write that has moved something raises no SIGPIPE.
void LosesItsPeer() {
  Repeat([writer = gettid()] {
    Pair ends{};
    Require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "socketpair");
    const std::jthread other([=] {
      AwaitSleep(writer);
      close(ends[0]);
    });
    const ssize_t count = write(ends[1], large.data(), kSize);
    Require(count > 0 && count < static_cast<ssize_t>(kSize), "write");
    close(ends[1]);
  });
}

// Nor SIGXFSZ.
void ReachesItsFileSizeLimit() {
  const int file = memfd_create("limited", 0);
  const rlimit limit{kSize / 2, kSize / 2};
  Require(setrlimit(RLIMIT_FSIZE, &limit) == 0, "setrlimit");
  Repeat([=] { Require(pwrite(file, large.data(), kSize, 0) == kSize / 2, "pwrite"); });
}

// Like fallocate on tmpfs before Linux 6.11, this runs for some milliseconds, fails with EINTR at
// any signal, and starts from nothing.
void RunsAFilterManyTimes() {
  const std::array<bpf_insn, 2> code{{{BPF_ALU64 | BPF_MOV | BPF_K}, {BPF_JMP | BPF_EXIT}}};
  bpf_attr load{};
  load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
  load.insn_cnt = code.size();
  load.insns = reinterpret_cast<std::uint64_t>(code.data());
  load.license = reinterpret_cast<std::uint64_t>("");
  const long program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
  if (program < 0) return std::puts("refused"), Ready();
  Repeat([=] {
    bpf_attr run{};
    run.test.prog_fd = static_cast<std::uint32_t>(program);
    run.test.data_in = reinterpret_cast<std::uint64_t>(large.data());
    run.test.data_size_in = 64;
    run.test.repeat = 300'000;
    Require(syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run) == 0, "bpf");
  });
}

void Allocates() {
  const int file = memfd_create("allocated", 0);
  Repeat([=] {
    Require(fallocate(file, 0, 0, 8 * kSize) == 0 && ftruncate(file, 0) == 0, "fallocate");
  });
}

[[gnu::noinline]] void DrawRandomBytes() {
  Require(getrandom(large.data(), kSize, 0) == kSize, "getrandom");
}

// Prints the share of its time in that call too.
void DrawsAndWorks() {
  TargetClock::duration drawing{};
  TargetClock::duration all{};
  Repeat([&] {
    const auto start = TargetClock::now();
    DrawRandomBytes();
    drawing += TargetClock::now() - start;
    SpinFor(10ms);
    all += TargetClock::now() - start;
  });
  std::printf("%f\n", std::chrono::duration<double>(drawing) / all);
}

// Each child is past its youth, and spends a while in exec before its privileges are decided.
void StartsASetuidProgram() {
  const char* program = std::getenv("SETUID_PROGRAM");
  const std::string padding(100'000, 'x');
  std::vector<const char*> arguments = {"given-name", "is-privileged"};
  arguments.resize(16, padding.c_str());
  arguments.push_back(nullptr);
  Repeat([&] {
    const pid_t child = fork();
    if (child == 0) {
      std::this_thread::sleep_for(70ms);
      execv(program, const_cast<char**>(arguments.data()));
      _exit(1);
    }
    int status = 0;
    Require(waitpid(child, &status, 0) == child && status == 0, "the setuid program");
  });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 16) return geteuid() == 0 && argv[0] == std::string("given-name") ? 0 : 1;
  return RunCase(argc, argv,
                 {{"slow-reader", WritesToASlowReader},
                  {"until-released", WritesUntilReleased},
                  {"interrupted", IsInterrupted},
                  {"ignored-signals", GetsSignalsThatItIgnores},
                  {"times-out", TimesOutAmidIgnoredSignals},
                  {"cancelled", IsCancelled},
                  {"lost-peer", LosesItsPeer},
                  {"size-limit", ReachesItsFileSizeLimit},
                  {"from-nothing", RunsAFilterManyTimes},
                  {"allocates", Allocates},
                  {"draws", DrawsAndWorks},
                  {"setuid", StartsASetuidProgram}});
}
