#include "sampler/seized_thread.h"

#include <elf.h>
#include <fmt/format.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <utility>
#include <vector>

#include "base/files.h"
#include "base/signal_set.h"
#include "sampler/arch.h"
#include "sampler/procfs.h"

namespace stackpoll {
namespace {

// For ReleaseAll(), which may come between a seize and its interrupt.
std::atomic<pid_t> last_seized = 0;

// The threads, other than the leader, that this one has seized. They are tried by id, since a wait
// for any child would keep finding one that has stopped. One that is reaped here is taken off.
thread_local std::vector<pid_t> seized_threads;

void ReapDeadThreads(int /*signal*/) {
  const int saved_errno = errno;
  for (pid_t& tid : seized_threads) {
    siginfo_t info{};
    const auto id = static_cast<id_t>(tid);
    if (waitid(P_PID, id, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 && info.si_pid != 0 &&
        info.si_code != CLD_TRAPPED) {
      waitid(P_PID, id, &info, WEXITED | WNOHANG | __WALL);
      tid = 0;
    }
  }
  errno = saved_errno;
}

bool IsOurChild(pid_t pid) {
  return StatusNumber(ReadFile(fmt::format("/proc/{}/status", pid)).value_or(""), "PPid") ==
         getpid();
}

}  // namespace

std::optional<SeizedThread> SeizedThread::Interrupt(pid_t pid, pid_t tid) {
  // A thread in exec holds a lock that PTRACE_SEIZE needs, until all other threads are gone. Those
  // that we trace are not gone until we reap them, so that must be possible during the seize.
  std::optional<ScopedSignalMask> reaping;
  if (!seized_threads.empty()) {
    [[maybe_unused]] thread_local const auto installed = std::signal(SIGCHLD, ReapDeadThreads);
    reaping.emplace(SIG_UNBLOCK, SignalSet({SIGCHLD}));
  }
  last_seized = tid;
  if (ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) != 0) return std::nullopt;
  // This fails only if the thread has died or changed its id since, which Poll() finds out.
  ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
  reaping.reset();
  std::erase(seized_threads, 0);
  if (tid != pid) seized_threads.push_back(tid);
  return SeizedThread(pid, tid);
}

void SeizedThread::ReleaseAll() {
  ptrace(PTRACE_INTERRUPT, last_seized.load(), nullptr, nullptr);
  siginfo_t info{};
  while (waitid(P_ALL, 0, &info, WSTOPPED | WEXITED | WNOWAIT | __WALL) == 0) {
    if (info.si_code == CLD_TRAPPED || info.si_code == CLD_STOPPED) {
      SeizedThread thread(info.si_pid, info.si_pid);
      thread.OnStop(info.si_status);
      thread.Detach();
      thread.tid_ = 0;
    } else {
      waitid(P_PID, static_cast<id_t>(info.si_pid), &info, WEXITED | __WALL);
    }
  }
}

SeizedThread::SeizedThread(SeizedThread&& other) noexcept
    : pid_(other.pid_),
      tid_(std::exchange(other.tid_, 0)),
      stopped_(std::exchange(other.stopped_, false)),
      quiet_(other.quiet_),
      signal_to_deliver_(other.signal_to_deliver_),
      registers_(other.registers_) {}

SeizedThread::~SeizedThread() {
  if (tid_ == 0) return;
  std::erase(seized_threads, tid_);
  Detach();
}

void SeizedThread::Detach() const {
  if (!stopped_) return;
  // A signal that arrived ahead of our interrupt is lost unless we hand it back; see ptrace(2),
  // "Signal injection and suppression". A group stop resumes by itself after the detach.
  if (ptrace(PTRACE_DETACH, tid_, nullptr, long{signal_to_deliver_}) == 0 || tid_ == pid_) return;
  // It was killed while stopped. Until its tracer reaps it, the process cannot end or exec.
  siginfo_t info{};
  waitid(P_PID, static_cast<id_t>(tid_), &info, WEXITED | __WALL);
}

SeizedThread::Status SeizedThread::Poll() {
  if (stopped_) return Status::kStopped;
  if (tid_ != pid_ && std::ranges::count(seized_threads, tid_) == 0) return Status::kExited;
  // WNOWAIT leaves a pending signal with the kernel, which delivers it even if we are killed now.
  siginfo_t info{};
  const auto id = static_cast<id_t>(tid_);
  if (waitid(P_PID, id, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0) {
    // A thread that calls exec takes over the process's id, and is still ours under that one.
    if (tid_ == pid_ || ptrace(PTRACE_INTERRUPT, pid_, nullptr, nullptr) != 0) {
      return Status::kExited;
    }
    std::erase(seized_threads, std::exchange(tid_, pid_));
    return Poll();
  }
  if (info.si_pid == 0) return Status::kRunning;
  if (info.si_code == CLD_TRAPPED || info.si_code == CLD_STOPPED) return OnStop(info.si_status);
  // Reaping passes the news on to the real parent. If that is us, the launcher wants the status.
  if (tid_ != pid_ || !IsOurChild(pid_)) waitid(P_PID, id, &info, WEXITED | WNOHANG | __WALL);
  return Status::kExited;
}

SeizedThread::Status SeizedThread::OnStop(int status) {
  iovec into{&registers_, sizeof registers_};
  // A failure means that the thread was killed just now, and its exit is reported next.
  if (ptrace(PTRACE_GETREGSET, tid_, NT_PRSTATUS, &into) != 0) return Status::kRunning;
  stopped_ = true;
  const bool signal_stop = (status >> 8) == 0;
  signal_to_deliver_ = signal_stop ? status : 0;
  quiet_ = !signal_stop && (status & 0xff) == SIGTRAP;
  // The thread was seen running, but may have entered a blocking call before the stop landed.
  if (into.iov_len == sizeof registers_ && RepairInterruptedCall(registers_)) {
    SetRegisters(registers_);
  }
  return Status::kStopped;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the thread.
bool SeizedThread::SetRegisters(const user_regs_struct& registers) {
  user_regs_struct copy = registers;
  iovec from{&copy, sizeof copy};
  return ptrace(PTRACE_SETREGSET, tid_, NT_PRSTATUS, &from) == 0;
}

}  // namespace stackpoll
