// What a ptrace stop does to each system call that it finds a thread in. The kernel treats the stop
// like a signal without a handler; see "Interruption of system calls" in signal(7).
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "sampler/process.h"
#include "sampler/procfs.h"

namespace stackpoll {

// Whether the call has done nothing when it fails with EINTR. close(2), for one, is not like that.
bool CanReissueAfterEintr(std::int64_t number);

// Whether the result says that a signal or a stop has ended the call, or is about to restart it.
bool WasInterrupted(std::int64_t result);

// Whether the call is there to wait, and is not told to return at once.
bool IsWait(const SyscallState& call);

// Whether the kernel takes up the blocked call after a stop as if nothing had happened.
bool SurvivesStop(const Process& process, pid_t tid, const SyscallState& call);

// Whether the call may have a timeout that begins anew when the call is made again after a stop.
bool StopRestartsTimeout(const Process& process, pid_t tid, const SyscallState& call);

// If a stop makes the call return with part of its work done, how much that work is. Otherwise 0.
std::uint64_t InterruptibleTransferSize(const Process& process, pid_t tid,
                                        const SyscallState& call);

// Whether the `io` file counts the call when it returns.
bool IsCountedInIo(std::int64_t number);

}  // namespace stackpoll
