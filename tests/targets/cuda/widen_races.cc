// A library for LD_PRELOAD that turns rare races into frequent crashes. Freed memory can never be
// touched again, and threads are held up at random instructions, above all in CUPTI.
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <linux/perf_event.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <random>
#include <span>
#include <utility>

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming, cert-dcl*)
extern "C" void __libc_free(void*);
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming, cert-dcl*)
extern "C" void* __libc_realloc(void*, std::size_t);

namespace {

constexpr std::size_t kHeapBytes = std::size_t{1} << 42U;
constexpr std::size_t kHeaderBytes = 16;
constexpr int kTickSignal = SIGURG;
constexpr std::array kFatalSignals = {SIGSEGV, SIGBUS, SIGILL, SIGABRT};

std::atomic<std::size_t> heap_used;
std::atomic<std::uintptr_t> cupti_begin;
std::atomic<std::uintptr_t> cupti_end;
pthread_key_t timer_key;

char* Heap() {
  static char* const heap = [] {
    void* start = mmap(nullptr, kHeapBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    madvise(start, kHeapBytes, MADV_NOHUGEPAGE);
    return static_cast<char*>(start);
  }();
  return heap;
}

// Aligned blocks are still glibc's.
bool IsOurs(void* block) { return block >= Heap() && block < Heap() + kHeapBytes; }

std::size_t& SizeOf(void* block) { return static_cast<std::size_t*>(block)[-1]; }

std::size_t PagesFor(std::size_t size) { return (kHeaderBytes + size + 4095) / 4096 * 4096; }

void OnTick(int /*signal*/, siginfo_t* /*info*/, void* context) {
  const auto pc =
      static_cast<std::uintptr_t>(static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP]);
  std::mt19937::result_type random = std::minstd_rand(__builtin_ia32_rdtsc())();
  const auto draw = [&](unsigned below) { return std::exchange(random, random / below) % below; };
  if ((pc < cupti_begin || pc >= cupti_end) && draw(32) != 0) return;
  const int saved_errno = errno;
  usleep(static_cast<useconds_t>(draw(draw(16) == 0 ? 6000 : 600)));
  errno = saved_errno;
}

void OnCrash(int signal) {
  std::array<void*, 32> frames{};
  backtrace_symbols_fd(frames.data(), backtrace(frames.data(), frames.size()), STDERR_FILENO);
  _exit(128 + signal);
}

// The timer fires in user mode only, so that it interrupts no system call.
[[gnu::noinline]] void StartTicks() {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, kTickSignal);
  for (const int signal : kFatalSignals) sigaddset(&wanted, signal);
  pthread_sigmask(SIG_UNBLOCK, &wanted, nullptr);
  perf_event_attr timer{.type = PERF_TYPE_SOFTWARE, .size = sizeof timer, .sample_period = 50'021};
  timer.exclude_kernel = 1;
  const std::intptr_t fd = syscall(SYS_perf_event_open, &timer, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
  const f_owner_ex owner{F_OWNER_TID, gettid()};
  if (fcntl(static_cast<int>(fd), F_SETOWN_EX, &owner) != 0) std::abort();
  fcntl(static_cast<int>(fd), F_SETSIG, kTickSignal);
  fcntl(static_cast<int>(fd), F_SETFL, O_ASYNC);
  pthread_setspecific(timer_key, reinterpret_cast<void*>(fd));
}

int NoteCupti(dl_phdr_info* library, std::size_t /*size*/, void* /*argument*/) {
  if (std::strstr(library->dlpi_name, "libcupti") == nullptr) return 0;
  const auto code = std::ranges::find(std::span{library->dlpi_phdr, library->dlpi_phnum},
                                      PF_R | PF_X, &Elf64_Phdr::p_flags);
  cupti_begin = library->dlpi_addr + code->p_vaddr;
  cupti_end = cupti_begin + code->p_memsz;
  return 1;
}

struct Start {
  void* (*function)(void*);
  void* argument;
};

// It ends in a jump, so that the thread's stack is as it would be.
void* RunThread(void* start) {
  const auto [function, argument] = *std::unique_ptr<Start>(static_cast<Start*>(start));
  StartTicks();
  return function(argument);
}

[[gnu::constructor]] void SetUp() {
  void* frame = nullptr;
  backtrace(&frame, 1);  // It loads a library the first time.
  for (const int signal : kFatalSignals) static_cast<void>(std::signal(signal, OnCrash));
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = OnTick;
  sigaction(kTickSignal, &action, nullptr);
  pthread_key_create(
      &timer_key, [](void* fd) { close(static_cast<int>(reinterpret_cast<std::intptr_t>(fd))); });
}

}  // namespace

// NOLINTBEGIN(readability-*)
extern "C" {

void* calloc(std::size_t count, std::size_t size) noexcept {
  void* block = Heap() + heap_used.fetch_add(PagesFor(count * size)) + kHeaderBytes;
  SizeOf(block) = count * size;
  return block;
}

void* malloc(std::size_t size) noexcept { return calloc(1, size); }

void free(void* block) noexcept {
  if (!IsOurs(block)) return __libc_free(block);
  // Before Linux 6.13 the pages read as zeros instead.
  constexpr int kInstallGuard = 102;
  const int saved_errno = errno;
  char* const pages = static_cast<char*>(block) - kHeaderBytes;
  const std::size_t bytes = PagesFor(SizeOf(block));
  if (madvise(pages, bytes, kInstallGuard) != 0) madvise(pages, bytes, MADV_DONTNEED);
  errno = saved_errno;
}

void* realloc(void* block, std::size_t size) noexcept {
  if (!IsOurs(block)) return __libc_realloc(block, size);
  void* moved = std::memcpy(malloc(size), block, std::min(size, SizeOf(block)));
  free(block);
  return moved;
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*function)(void*),
                   void* argument) noexcept {
  dl_iterate_phdr(NoteCupti, nullptr);  // CUPTI starts threads.
  auto* create = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return create(thread, attributes, RunThread, new (std::nothrow) Start{function, argument});
}
}
// NOLINTEND(readability-*)
