#include "process/ptrace/seized_list.h"

#include <sys/wait.h>

#include <algorithm>
#include <array>

#include "base/signal_set.h"

namespace stackpoll {
namespace {

std::array<SeizedEntry, 1 << 15> seized_entries;
std::atomic<std::size_t> entries_used = 0;

// Changes when a reaper may have work, so that it costs nothing while no thread is stopped.
std::atomic<unsigned> reaper_generation = 0;

void WakeReapers() {
  ++reaper_generation;
  reaper_generation.notify_all();
}

bool IsSibling(const SeizedEntry& entry) { return entry.tid > 0 && entry.tid != entry.pid; }

}  // namespace

SeizedEntry* SeizedEntry::Claim(pid_t pid, pid_t tid) {
  for (std::size_t i = 0; i < seized_entries.size(); ++i) {
    SeizedEntry& entry = seized_entries[i];
    if (pid_t free = kFree; !entry.tid.compare_exchange_strong(free, kReaped)) continue;
    entry.pid = pid;
    entry.tracer = gettid();
    entry.tid = tid;
    for (std::size_t used = entries_used; used <= i;)
      entries_used.compare_exchange_weak(used, i + 1);
    if (tid != pid) WakeReapers();
    return &entry;
  }
  return nullptr;
}

std::span<SeizedEntry> SeizedEntry::All() { return std::span{seized_entries}.first(entries_used); }

void SeizedEntry::Free() {
  if (pid_t own = gettid(); tracer.compare_exchange_strong(own, 0)) tid = kFree;
}

void ReapSeizedThreads() {
  for (SeizedEntry& entry : SeizedEntry::All()) {
    pid_t tid = entry.tid;
    siginfo_t info{};
    const auto id = static_cast<id_t>(tid);
    if (tid > 0 && tid != entry.pid &&
        waitid(P_PID, id, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 && info.si_pid != 0 &&
        info.si_code != CLD_TRAPPED &&
        entry.tid.compare_exchange_strong(tid, SeizedEntry::kReaped)) {
      waitid(P_PID, id, &info, WEXITED | WNOHANG | __WALL);
    }
  }
}

Reaper::Reaper() {
  const ScopedSignalMask blocked(SIG_BLOCK, AllSignals());
  thread_ = std::thread([this] { Run(); });
}

Reaper::~Reaper() {
  ending_ = true;
  ended_.Signal();
  WakeReapers();
  thread_.join();
}

void Reaper::Run() {
  for (unsigned seen = reaper_generation; !ending_; seen = reaper_generation) {
    if (std::ranges::none_of(SeizedEntry::All(), IsSibling)) reaper_generation.wait(seen);
    ended_.Wait(Clock::now() + std::chrono::milliseconds(20));
    ReapSeizedThreads();
  }
}

}  // namespace stackpoll
