#include "sampler/seized_thread.h"

#include <elf.h>
#include <fmt/format.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <csignal>
#include <utility>

#include "base/files.h"
#include "sampler/arch.h"
#include "sampler/procfs.h"

namespace stackpoll {
namespace {

bool IsOurChild(pid_t pid) {
  return StatusNumber(ReadFile(fmt::format("/proc/{}/status", pid)).value_or(""), "PPid") ==
         getpid();
}

}  // namespace

std::optional<SeizedThread> SeizedThread::Interrupt(pid_t pid, pid_t tid) {
  if (ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) != 0) return std::nullopt;
  // This fails only if the thread has died or changed its id since, which Poll() finds out.
  ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
  return SeizedThread(pid, tid);
}

SeizedThread::SeizedThread(SeizedThread&& other) noexcept
    : pid_(other.pid_),
      tid_(other.tid_),
      stopped_(std::exchange(other.stopped_, false)),
      quiet_(other.quiet_),
      signal_to_deliver_(other.signal_to_deliver_),
      registers_(other.registers_) {}

SeizedThread::~SeizedThread() {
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
  // WNOWAIT leaves a pending signal with the kernel, which delivers it even if we are killed now.
  siginfo_t info{};
  const auto id = static_cast<id_t>(tid_);
  if (waitid(P_PID, id, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0) {
    // A thread that calls exec takes over the process's id, and is still ours under that one.
    if (tid_ == pid_ || ptrace(PTRACE_INTERRUPT, pid_, nullptr, nullptr) != 0) {
      return Status::kExited;
    }
    tid_ = pid_;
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
