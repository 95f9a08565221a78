// What kind of system call a thread is in, for deciding whether to stop it. call_repair.h undoes
// what a stop does to one.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "process/procfs.h"

namespace stackpoll {

// Results that are private to the kernel: ERESTARTNOHAND and ERESTART_RESTARTBLOCK. With the
// second, the call goes on with what is left of its timeout, unless a signal frame is returned
// through.
inline constexpr std::int64_t kRestartUnlessHandled = -514;
inline constexpr std::int64_t kResumeUnlessHandled = -516;

// Whether the result says that a signal or a stop has ended the call, or is about to restart it.
bool WasInterrupted(std::int64_t result);

bool IsExec(std::int64_t number);

// Whether the call is known to be interrupted only while it waits. Any other may have undone its
// work, as fallocate does on tmpfs before Linux 6.11, and would never end if that kept happening.
bool LosesNoWorkWhenRepeated(std::int64_t number);

// Whether the call is there to wait, and is not told to return at once.
bool IsWait(const SyscallState& call);

// Whether the kernel takes up the blocked call after a stop as if nothing had happened.
bool SurvivesStop(pid_t tid, const SyscallState& call);

// Whether the call may have a timeout that begins anew when the call is made again after a stop.
bool StopRestartsTimeout(pid_t tid, const SyscallState& call);

}  // namespace stackpoll
