#include "process/rank_cores.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>

#include "process/job.h"

namespace stackpoll {
namespace {

constexpr std::size_t kMostCores = 8192;
using CoreSet = std::array<cpu_set_t, kMostCores / CPU_SETSIZE>;

std::optional<CoreSet>& RanksCores() {
  static std::optional<CoreSet> cores;
  return cores;
}

// No lock guards these, since a bound thread could be starved while it held one.
std::atomic<bool> may_bind = false;
std::array<std::atomic<pid_t>, 3> bound_threads{};

bool ReplaceBoundThread(pid_t from, pid_t to) {
  return std::ranges::any_of(bound_threads, [&](std::atomic<pid_t>& slot) {
    pid_t expected = from;
    return slot.compare_exchange_strong(expected, to);
  });
}

void BindTo(pid_t tid, const CoreSet& cores) { sched_setaffinity(tid, sizeof cores, cores.data()); }

CoreSet cores_of_job{};

void Unbind(pid_t tid) { BindTo(tid, cores_of_job); }

CoreSet CoreSetOf(pid_t pid) {
  CoreSet cores{};
  sched_getaffinity(pid, sizeof cores, cores.data());
  return cores;
}

bool OutranksUs(pid_t tid) {
  const int policy = sched_getscheduler(tid) & ~SCHED_RESET_ON_FORK;
  if (policy != SCHED_OTHER && policy != SCHED_BATCH && policy != SCHED_IDLE) return true;
  return getpriority(PRIO_PROCESS, static_cast<id_t>(tid)) < getpriority(PRIO_PROCESS, 0);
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
  RanksCores() = cores_of_job = CoreSetOf(0);
  for (const std::size_t core : jobs_cores)
    CPU_SET_S(core, sizeof cores_of_job, cores_of_job.data());
  Unbind(0);
}

void TakeParentsCores() { BindTo(0, CoreSetOf(getppid())); }

void KeepToRanksCores(bool keep) {
  thread_local bool kept = false;
  const std::optional<CoreSet>& cores = RanksCores();
  if (!cores || kept == (keep && may_bind)) return;
  if (kept) {
    Unbind(0);
    ReplaceBoundThread(gettid(), 0);
    kept = false;
  } else if (ReplaceBoundThread(0, gettid())) {
    BindTo(0, *cores);
    kept = true;
  }
}

void ReviewRanksCores(const Job& job, bool napping) {
  if (!RanksCores()) return;
  may_bind = napping && std::ranges::none_of(job.Targets(), [](const TargetPtr& target) {
               return std::ranges::any_of(target->process.ListThreads(), OutranksUs);
             });
  if (may_bind) return;
  for (const pid_t tid : bound_threads) {
    if (tid != 0) Unbind(tid);
  }
}

}  // namespace stackpoll
