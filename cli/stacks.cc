#include "cli/stacks.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

#include <cstdlib>

namespace stackpoll {
namespace {

constexpr std::size_t kOwnStackBytes = 8 << 20;
constexpr std::size_t kStackGuardBytes = 64 << 10;

// makecontext passes no pointers.
const std::function<int()>* work_on_new_stack = nullptr;

void SetThreadStackSize() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kOwnStackBytes);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

}  // namespace

int RunOnUsualStacks(const std::function<int()>& work) {
  SetThreadStackSize();
  rlimit limit{};
  if (getrlimit(RLIMIT_STACK, &limit) != 0 || limit.rlim_cur >= kOwnStackBytes) return work();
  // Not on a thread, since this one forks, and takes the signals.
  void* stack = mmap(nullptr, kOwnStackBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  ucontext_t there{};
  if (stack == MAP_FAILED || getcontext(&there) != 0) return work();
  mprotect(stack, kStackGuardBytes, PROT_NONE);
  there.uc_stack = {.ss_sp = stack, .ss_size = kOwnStackBytes};
  work_on_new_stack = &work;
  // It exits from there, since coming back would unblock the signals that are pending.
  makecontext(
      &there, [] { std::exit((*work_on_new_stack)()); }, 0);
  setcontext(&there);
  return work();
}

}  // namespace stackpoll
