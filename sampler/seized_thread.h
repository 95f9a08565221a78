#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <optional>

namespace stackpoll {

// A thread that has been seized and asked to stop. It is held for one look only, because merely
// being traced changes a thread: signals that it ignores start to interrupt its system calls.
//
// Use it on the thread that created it. The kernel lets go of a thread that has stopped only, so
// if Poll() never said kStopped, the target's thread is released when that thread exits.
class SeizedThread {
 public:
  enum class Status {
    kRunning,  // Not stopped yet: it is inside the kernel, or waits for a core.
    kStopped,
    kExited,
  };

  // Nothing, with errno set, if the thread is gone (ESRCH) or may not be traced (EPERM).
  static std::optional<SeizedThread> Interrupt(pid_t pid, pid_t tid);

  // For a signal handler on the tracer's way out: waits for each thread that it has seized, and
  // lets it go as the destructor would.
  static void ReleaseAll();

  SeizedThread(SeizedThread&& other) noexcept;
  SeizedThread& operator=(SeizedThread&&) = delete;
  ~SeizedThread();

  Status Poll();

  pid_t tid() const { return tid_; }
  const user_regs_struct& registers() const { return registers_; }

  // Whether the stop is ours alone, with no signal or job control in it.
  bool quiet() const { return quiet_; }

  bool SetRegisters(const user_regs_struct& registers);

 private:
  SeizedThread(pid_t pid, pid_t tid) : pid_(pid), tid_(tid) {}
  Status OnStop(int status);
  void Detach() const;

  pid_t pid_;
  pid_t tid_;  // 0 once moved from.
  bool stopped_ = false;
  bool quiet_ = false;
  int signal_to_deliver_ = 0;
  user_regs_struct registers_{};
};

}  // namespace stackpoll
