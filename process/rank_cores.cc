#include "process/rank_cores.h"

#include <sched.h>
#include <unistd.h>

#include <array>

namespace stackpoll {
namespace {

constexpr std::size_t kMostCores = 8192;
using CoreSet = std::array<cpu_set_t, kMostCores / CPU_SETSIZE>;

void BindTo(pid_t tid, const CoreSet& cores) { sched_setaffinity(tid, sizeof cores, cores.data()); }

CoreSet CoreSetOf(pid_t pid) {
  CoreSet cores{};
  sched_getaffinity(pid, sizeof cores, cores.data());
  return cores;
}

}  // namespace

std::vector<std::size_t> AffinityOf(pid_t pid) {
  const CoreSet set = CoreSetOf(pid);
  std::vector<std::size_t> cores;
  for (std::size_t core = 0; core < kMostCores; ++core) {
    if (CPU_ISSET_S(core, sizeof set, set.data())) cores.push_back(core);
  }
  return cores;
}

void LeaveRanksCores(const std::vector<std::size_t>& jobs_cores) {
  CoreSet cores = CoreSetOf(0);
  for (const std::size_t core : jobs_cores) CPU_SET_S(core, sizeof cores, cores.data());
  BindTo(0, cores);
}

void TakeParentsCores() { BindTo(0, CoreSetOf(getppid())); }

}  // namespace stackpoll
