#include "process/ptrace/tracer_process.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstddef>
#include <exception>
#include <optional>

#include "base/signal_set.h"
#include "process/ptrace/seized_list.h"
#include "process/ptrace/seized_thread.h"

namespace stackpoll {
namespace {

// TSan takes the clone for a fork, and loses track of the shared memory.
#ifdef __SANITIZE_THREAD__
constexpr bool kCanClone = false;
#else
constexpr bool kCanClone = true;
#endif

constexpr int kOrphanedSignal = SIGPWR;

struct TracerTask {
  const std::function<bool()>& can_work;
  const std::function<void()>& work;
  pid_t parent = getpid();
  bool done = false;
};

std::atomic<pid_t> tracers_parent = 0;

// The dead threads may hold any lock, so this makes nothing but system calls.
void OnOrphaned(int /*signal*/, siginfo_t* info, void* /*context*/) {
  // Someone may be sending this signal to each process of the job.
  if (info->si_pid != tracers_parent && getppid() == tracers_parent) return;
  SeizedThread::ReleaseAll();
  _exit(0);
}

int TracerMain(void* argument) {
  auto& task = *static_cast<TracerTask*>(argument);
  setpgid(0, 0);
  prctl(PR_SET_NAME, "sp-capture");  // Not matched by `pkill stackpoll`.
  struct sigaction action {};
  action.sa_sigaction = OnOrphaned;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  tracers_parent = task.parent;
  sigaction(kOrphanedSignal, &action, nullptr);
  const sigset_t signals = SignalSet({kOrphanedSignal});
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  prctl(PR_SET_PDEATHSIG, kOrphanedSignal);
  if (getppid() != task.parent || !task.can_work()) return 0;
  task.work();
  task.done = true;
  return 0;
}

// The child borrows this thread's thread-local storage, errno and malloc's cache among it. So this
// thread does nothing but one raw system call meanwhile. CLONE_VFORK would see to that too, but its
// wait cannot be stopped, and a shell would then never learn that Ctrl-Z has worked.
void CloneAndWait(TracerTask& task) {
  alignas(16) std::array<std::byte, 1 << 20> stack;
  const int child =
      clone(TracerMain, stack.data() + stack.size(), CLONE_VM | CLONE_FILES | CLONE_FS, &task);
  if (child < 0) return;
  int status = 0;
  while (syscall(SYS_wait4, child, &status, __WALL, nullptr) != child) {
  }
  if (WIFEXITED(status)) return;
  // It may have died with our locks held, so we cannot go on.
  kill(task.parent, WTERMSIG(status));
  _exit(128 + WTERMSIG(status));
}

}  // namespace

void RunInTracerProcess(const Process& target, const std::function<void()>& work) {
  // Under Yama, only an ancestor may trace a launched command, and a sibling process is none.
  // A launch has a recorder that outlives stackpoll's pid in any case; see
  // record/launch/launch_link.h.
  const std::function<bool()> has_access = [&] {
    return !target.ReadThreadFile(target.LiveThread().value_or(0), "syscall").empty();
  };
  std::exception_ptr failure;
  const std::function<void()> guarded = [&] {
    std::optional<Reaper> reaper;
    try {
      reaper.emplace();
      work();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    SeizedThread::ReleaseAll();
  };
  TracerTask task{has_access, guarded};
  if (kCanClone) CloneAndWait(task);
  if (!task.done) guarded();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace stackpoll
