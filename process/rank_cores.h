// Where our threads run when a launcher has bound us to the cores of the rank that we sample.
#pragma once

#include <sys/types.h>

#include <vector>

namespace stackpoll {

class Job;

// Empty if the process is gone.
std::vector<std::size_t> AffinityOf(pid_t pid);

// Frees the calling thread, and those that it starts, to run on the job's other cores too. Call it
// before any other thread is started.
void LeaveRanksCores(const std::vector<std::size_t>& jobs_cores);

// For a helper process, which a thread that was bound to the rank's cores may have started.
void TakeParentsCores();

// Binds the calling thread to the cores that were left, if any, or frees it again. With no idle
// core, the profilers of several ranks would otherwise meet on one, and all ranks wait for the sum.
// It is for the capture, unwinding and recording threads. A thread that exits while
// ReviewRanksCores() is still being called must unbind itself first.
void KeepToRanksCores(bool keep);

// Allows that binding, unless one of the job's threads has a higher priority than ours. Behind such
// a thread, a bound one may never run to free itself. So call this at intervals, from a thread that
// is never bound, and it frees them.
void ReviewRanksCores(const Job& job, bool napping);

}  // namespace stackpoll
