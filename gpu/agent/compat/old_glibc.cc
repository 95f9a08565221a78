// What the agent's C++ runtime takes from a glibc newer than 2.28. With these defined here, an
// agent that was built on a new system loads in the containers of an old one. They are hidden, so
// the target never sees them. The functions that have only moved are in old_glibc_stubs.cc.
#include <link.h>
#include <pthread.h>

#include <cstdint>

#include "base/clock.h"
#include "base/find_function.h"

// The system's headers declare some of these, and as visible. So they get their names from the
// assembler.
namespace stackpoll::agent {

[[gnu::used]] char single_threaded asm("__libc_single_threaded") = 0;

int WaitOnClock(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                const timespec* until) asm("stackpoll_cond_clockwait");

// Looked up while the agent is loaded, since a callback must not take the loader's lock.
static const auto real_wait_on_clock =
    FindGlobalFunction<decltype(WaitOnClock)>("pthread_cond_clockwait");

int WaitOnClock(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                const timespec* until) {
  if (real_wait_on_clock != nullptr) return real_wait_on_clock(condition, mutex, clock, until);
  const auto read = [](clockid_t which) {
    timespec now{};
    clock_gettime(which, &now);
    return now.tv_sec * std::nano::den + now.tv_nsec;
  };
  const std::int64_t ns =
      until->tv_sec * std::nano::den + until->tv_nsec - read(clock) + read(CLOCK_REALTIME);
  const timespec in_real_time{.tv_sec = ns / std::nano::den, .tv_nsec = ns % std::nano::den};
  return pthread_cond_timedwait(condition, mutex, &in_real_time);
}

// The start of glibc's struct dl_find_object.
struct FoundObject {
  std::uint64_t flags;
  std::uintptr_t start;
  std::uintptr_t end;
  void* link_map;
  std::uintptr_t unwind_table;
};

int FindObject(std::uintptr_t pc, FoundObject* found) asm("_dl_find_object");
int FindObject(std::uintptr_t pc, FoundObject* found) {
  *found = {.start = pc};
  const auto look = [](dl_phdr_info* object, std::size_t, void* into) {
    auto& result = *static_cast<FoundObject*>(into);
    bool holds = false;
    result.unwind_table = 0;
    for (int i = 0; i < object->dlpi_phnum; ++i) {
      const auto& segment = object->dlpi_phdr[i];
      const std::uintptr_t start = object->dlpi_addr + segment.p_vaddr;
      holds |= segment.p_type == PT_LOAD && result.start - start < segment.p_memsz;
      if (segment.p_type == PT_GNU_EH_FRAME) result.unwind_table = start;
    }
    return holds ? 1 : 0;
  };
  return dl_iterate_phdr(look, found) == 1 ? 0 : -1;
}

}  // namespace stackpoll::agent
