// Undoes what a ptrace stop does to the system call that it finds a thread in. The kernel treats
// the stop like a signal: the call is made again, fails with EINTR, or returns with part of its
// work done. See "Interruption of system calls" in signal(7).
#pragma once

#include <sys/types.h>
#include <sys/user.h>

namespace stackpoll {

struct StopCause {
  int signal = 0;  // One that is about to be delivered.
  bool job_control = false;
  bool interrupt = false;  // We have asked for a stop, which may have come as another kind.
};

struct CallRepair {
  // The call will be made again, or the rest of it.
  bool goes_on = false;
  // A further stop before its end would lose work, or interrupt it again.
  bool fragile = false;
  // An ignored signal has made the call restart its work or its timeout. Each further one would do
  // the same for as long as the thread is traced.
  bool started_over = false;
  // The thread is to go on in the stub.
  bool in_stub = false;
};

// Sets the stopped thread up so that its call returns what it would have without us, whether or not
// we stay attached. `registers` become those of the program's own code.
//
// This allocates nothing, and is safe to start again if it is interrupted at any point.
CallRepair RepairCall(pid_t tid, user_regs_struct& registers, const StopCause& cause);

bool WriteRegisters(pid_t tid, const user_regs_struct& registers);

}  // namespace stackpoll
