#include "process/ptrace/seized_thread.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <ranges>
#include <thread>
#include <utility>

#include "process/arch/arch.h"
#include "process/ptrace/tracee.h"

namespace stackpoll {
namespace {

// With PTRACE_O_TRACESYSGOOD. Without it, a tracer that died in such a stop would leave a SIGTRAP.
constexpr int kSystemCallStop = SIGTRAP | 0x80;

// A call that is left with our interrupt pending may fail or return short, so this is long. The
// thread can be in an uninterruptible wait for a disk or a server, or short of a core.
constexpr Duration kLongestRelease = std::chrono::seconds(30);

// A leader that has exited ahead of its threads never stops, and is not reported until they follow.
bool IsZombie(pid_t tid) { return ReadTraceeStatus(tid).state == RunState::kZombie; }

}  // namespace

std::optional<SeizedThread> SeizedThread::Interrupt(pid_t pid, pid_t tid) {
  // Listed first, since ReleaseAll() may come between the seize and its interrupt.
  SeizedThread thread(pid, tid, SeizedEntry::Claim(pid, tid));
  errno = EPERM;
  if (thread.entry_ == nullptr ||
      ptrace(PTRACE_SEIZE, tid, nullptr, long{PTRACE_O_TRACESYSGOOD}) != 0) {
    return std::nullopt;
  }
  // This fails only if the thread has died or changed its id since, which Poll() finds out.
  thread.Recall();
  thread.outstanding_ = true;
  return thread;
}

void SeizedThread::ReleaseAll() {
  const auto is_ours = [tracer = gettid()](const SeizedEntry& entry) {
    return entry.tracer == tracer;
  };
  const Time limit = Clock::now() + kLongestRelease;
  for (bool waiting = true; std::exchange(waiting, false) && Clock::now() < limit;) {
    ReapSeizedThreads();
    for (const SeizedEntry& entry : SeizedEntry::All() | std::views::filter(is_ours)) {
      SeizedThread thread(entry.pid, entry.tid, nullptr);
      if (ptrace(PTRACE_INTERRUPT, thread.tid_, nullptr, nullptr) != 0) continue;
      siginfo_t info{};
      waitid(P_PID, static_cast<id_t>(thread.tid_), &info, WSTOPPED | WNOHANG | WNOWAIT | __WALL);
      if (info.si_pid != 0) thread.OnStop(info.si_status);
      thread.Detach();
      waiting |= !thread.stopped_ && !IsZombie(thread.tid_);
    }
    if (waiting) std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  for (SeizedEntry& entry : SeizedEntry::All() | std::views::filter(is_ours)) entry.Free();
}

SeizedThread::SeizedThread(SeizedThread&& other) noexcept
    : pid_(other.pid_),
      tid_(other.tid_),
      entry_(std::exchange(other.entry_, nullptr)),
      stopped_(other.stopped_),
      quiet_(other.quiet_),
      outstanding_(other.outstanding_),
      followed_(other.followed_),
      interrupted_(other.interrupted_),
      in_call_(other.in_call_),
      signal_to_deliver_(other.signal_to_deliver_),
      repair_(other.repair_),
      registers_(other.registers_) {}

// NOLINTNEXTLINE(bugprone-exception-escape): fmt throws only for a format that ProcPath never has.
SeizedThread::~SeizedThread() {
  if (entry_ == nullptr) return;
  Detach();
  // ReleaseAll() must still find one that is on its way to a stop.
  if (!outstanding_) entry_->Free();
}

void SeizedThread::Detach() const {
  if (!stopped_) return;
  LeaveSignalsToLeader(pid_, tid_);
  // A signal that arrived ahead of our interrupt is lost unless we hand it back; see ptrace(2),
  // "Signal injection and suppression". A group stop resumes by itself after the detach.
  if (ptrace(PTRACE_DETACH, tid_, nullptr, long{signal_to_deliver_}) == 0 || tid_ == pid_) return;
  // It was killed while stopped. Until its tracer reaps it, the process cannot end or exec.
  siginfo_t info{};
  waitid(P_PID, static_cast<id_t>(tid_), &info, WEXITED | __WALL);
}

SeizedThread::Status SeizedThread::Poll() {
  if (stopped_) return Status::kStopped;
  const Status status = Check();
  outstanding_ = status == Status::kRunning;
  return status;
}

SeizedThread::Status SeizedThread::Check() {
  const auto reaped = [this] { return entry_->tid == SeizedEntry::kReaped; };
  if (reaped()) return Status::kExited;
  // WNOWAIT leaves a pending signal with the kernel, which delivers it even if we are killed now.
  siginfo_t info{};
  const auto id = static_cast<id_t>(tid_);
  if (waitid(P_PID, id, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0) {
    // A thread that calls exec takes over the process's id, and is still ours under that one.
    if (tid_ == pid_ || reaped() || ptrace(PTRACE_INTERRUPT, pid_, nullptr, nullptr) != 0) {
      return Status::kExited;
    }
    entry_->tid = tid_ = pid_;
    return Check();
  }
  if (info.si_pid == 0) return Status::kRunning;
  if (info.si_code == CLD_TRAPPED || info.si_code == CLD_STOPPED) return OnStop(info.si_status);
  // Reaping reports the exit to the real parent.
  waitid(P_PID, id, &info, WEXITED | WNOHANG | __WALL);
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
  LeaveSignalsToLeader(pid_, tid_);
  const bool native = into.iov_len == sizeof registers_;
  repair_ = native ? RepairCall(tid_, registers_, cause) : CallRepair{};
  if (repair_.goes_on && !repair_.started_over && !interrupted_) {
    Resume();
    return Status::kRunning;
  }
  stopped_ = true;
  quiet_ = !signal_stop && !cause.job_control && !repair_.in_stub;
  return Status::kStopped;
}

bool SeizedThread::FollowCall() {
  if (!stopped_ || !repair_.goes_on || std::exchange(followed_, true)) return false;
  LeaveSignalsToLeader(pid_, tid_);
  outstanding_ = true;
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
