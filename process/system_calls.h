// What a ptrace stop does to each system call, for deciding whether to stop a thread. All of this
// is answered from one table. ptrace/call_repair.h undoes the effects.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "process/procfs.h"

namespace stackpoll {

// ERESTARTNOHAND: the call is restarted unless a signal handler runs, and fails with EINTR if so.
inline constexpr std::int64_t kRestartUnlessHandled = -514;

// Whether the result is one of the kernel's private codes for a call that it is about to restart.
bool IsRestartCode(std::int64_t result);

// The same, or EINTR.
bool WasInterrupted(std::int64_t result);

bool IsExec(std::int64_t number);

// Whether the call waits for nothing but a timer.
bool IsSleep(std::int64_t number);

// Whether the call is known to be interrupted only while it waits. Any other may have undone its
// work, as fallocate does on tmpfs before Linux 6.11, and would never end if that kept happening.
bool LosesNoWorkWhenRepeated(std::int64_t number);

// Whether the call is a timed wait or a futex wait, and its timeout in milliseconds, if any, is not
// 0.
bool IsWait(const SyscallState& call);

// Whether the kernel resumes the blocked call after a stop as if nothing had happened.
bool SurvivesStop(pid_t tid, const SyscallState& call);

// Whether the call may have a timeout that starts over when the call is restarted after a stop.
bool StopRestartsTimeout(pid_t tid, const SyscallState& call);

// Whether a thread can be taken out of this call to run other code, and make it again afterwards
// with the same arguments; or else the call ends within a second, so that we can wait for that.
//
// A signal that comes meanwhile is handled, but does not end the reissued call. So a long wait that
// a program may count on a signal to end is accepted only if the thread `expects_no_signal`.
bool CanReissue(pid_t tid, const SyscallState& call, bool expects_no_signal);

// Of those calls, the ones whose timeout would start over.
bool ReissueRestartsTimeout(const SyscallState& call);

}  // namespace stackpoll
