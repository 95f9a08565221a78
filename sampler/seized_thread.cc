#include "sampler/seized_thread.h"

#include <elf.h>
#include <fmt/format.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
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
// And the threads that no interrupt is on its way to. Free places hold 0.
std::array<std::atomic<pid_t>, 1024> followed_threads;

// With PTRACE_O_TRACESYSGOOD. Without it, a tracer that died in such a stop would leave a SIGTRAP.
constexpr int kSystemCallStop = SIGTRAP | 0x80;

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
  if (ptrace(PTRACE_SEIZE, tid, nullptr, long{PTRACE_O_TRACESYSGOOD}) != 0) return std::nullopt;
  // This fails only if the thread has died or changed its id since, which Poll() finds out.
  ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
  reaping.reset();
  std::erase(seized_threads, 0);
  if (tid != pid) seized_threads.push_back(tid);
  return SeizedThread(pid, tid);
}

void SeizedThread::ReleaseAll() {
  ptrace(PTRACE_INTERRUPT, last_seized.load(), nullptr, nullptr);
  for (const std::atomic<pid_t>& tid : followed_threads) {
    if (tid != 0) ptrace(PTRACE_INTERRUPT, tid.load(), nullptr, nullptr);
  }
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
      interrupted_(other.interrupted_),
      in_call_(other.in_call_),
      signal_to_deliver_(other.signal_to_deliver_),
      repair_(other.repair_),
      followed_(std::exchange(other.followed_, nullptr)),
      registers_(other.registers_) {}

SeizedThread::~SeizedThread() {
  if (tid_ == 0) return;
  std::erase(seized_threads, tid_);
  Detach();
  if (followed_ != nullptr) *followed_ = 0;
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
  const bool at_call = status == kSystemCallStop;
  const bool signal_stop = !at_call && (status >> 8) == 0;
  signal_to_deliver_ = signal_stop ? status : 0;
  in_call_ = at_call && !in_call_ && CallAtStop(registers_).second == -ENOSYS;
  // A detach at the entry would interrupt the call, with nobody left to repair it. Any stop uses up
  // an interrupt, so that is asked for again.
  if (in_call_) {
    if (interrupted_) Recall();
    Resume();
    return Status::kRunning;
  }
  const StopCause cause{.signal = signal_to_deliver_,
                        .job_control = !at_call && !signal_stop && (status & 0xff) != SIGTRAP,
                        .interrupt = interrupted_};
  const bool native = into.iov_len == sizeof registers_;
  repair_ = native ? RepairCall(tid_, registers_, cause) : CallRepair{};
  if (repair_.goes_on && !interrupted_) {
    Resume();
    return Status::kRunning;
  }
  stopped_ = true;
  quiet_ = !signal_stop && !cause.job_control && !repair_.in_stub;
  return Status::kStopped;
}

bool SeizedThread::FollowCall() {
  if (!stopped_ || !repair_.goes_on || followed_ != nullptr) return false;
  auto* place = std::ranges::find_if(followed_threads, [this](std::atomic<pid_t>& slot) {
    pid_t free = 0;
    return slot.compare_exchange_strong(free, tid_);
  });
  if (place == followed_threads.end()) return false;
  followed_ = place;
  stopped_ = interrupted_ = false;
  Resume();
  return true;
}

void SeizedThread::Recall() {
  interrupted_ = true;
  ptrace(PTRACE_INTERRUPT, tid_, nullptr, nullptr);
}

void SeizedThread::Resume() {
  ptrace(PTRACE_SYSCALL, tid_, nullptr, long{std::exchange(signal_to_deliver_, 0)});
}

}  // namespace stackpoll
