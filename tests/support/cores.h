// The cores that the calling thread may run on.
#pragma once

#include <sched.h>

#include <vector>

namespace stackpoll::test {

inline std::vector<unsigned> AllowedCores() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<unsigned> cores;
  for (unsigned core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

inline void BindTo(const std::vector<unsigned>& cores) {
  cpu_set_t set{};
  for (const unsigned core : cores) CPU_SET(core, &set);
  sched_setaffinity(0, sizeof set, &set);
}

}  // namespace stackpoll::test
