#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <optional>

#include "process/ptrace/call_repair.h"
#include "process/ptrace/seized_list.h"

namespace stackpoll {

// A thread that has been seized and asked to stop. It is held for one snapshot only, or to the end
// of one call, because merely being traced changes a thread: signals that it ignores start to
// interrupt its system calls. What a stop does to a call is repaired as soon as Poll() sees it.
//
// Use it within RunInTracerProcess(). Only a stopped thread can be detached, so if Poll() never
// said kStopped, the target's thread is released at the end of that.
class SeizedThread {
 public:
  enum class Status {
    kRunning,  // Not stopped yet: it is inside the kernel, or waits for a core.
    kStopped,
    kExited,
  };

  // Nothing, with errno set, if the thread is gone (ESRCH) or may not be traced (EPERM).
  static std::optional<SeizedThread> Interrupt(pid_t pid, pid_t tid);

  // For when the tracer exits, also from a signal handler: waits for each thread that it has
  // seized, and detaches as the destructor would. One that takes over 30 s is left to the kernel.
  static void ReleaseAll();

  SeizedThread(SeizedThread&& other) noexcept;
  SeizedThread& operator=(SeizedThread&&) = delete;
  ~SeizedThread();

  Status Poll();

  pid_t tid() const { return tid_; }
  const user_regs_struct& registers() const { return registers_; }

  // Whether the stop is ours alone, with no signal or job control in it, and the thread is to go on
  // from those registers.
  bool quiet() const { return quiet_; }

  // Whether it has been stopped in a call that should not be disturbed again.
  bool in_fragile_call() const { return repair_.fragile; }

  // Lets a stopped thread run until its call has ended, or a signal ends it, and stop there. False
  // if it is in no call that goes on, or has been followed already.
  bool FollowCall();

  // Makes that stop come now. The thread then finishes the call by itself.
  void Recall();

 private:
  SeizedThread(pid_t pid, pid_t tid, SeizedEntry* entry) : pid_(pid), tid_(tid), entry_(entry) {}
  Status Check();
  Status OnStop(int status);
  void Resume();
  void Detach() const;

  pid_t pid_;
  pid_t tid_;
  SeizedEntry* entry_;  // Null once moved from.
  bool stopped_ = false;
  bool quiet_ = false;
  bool outstanding_ = false;  // It is seized, and has neither stopped nor exited.
  bool followed_ = false;
  bool interrupted_ = true;  // The next stop is one that we have asked for.
  bool in_call_ = false;     // It has had its stop at the entry.
  int signal_to_deliver_ = 0;
  CallRepair repair_;
  user_regs_struct registers_{};
};

}  // namespace stackpoll
