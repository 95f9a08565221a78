// Where our threads run when a launcher has bound us to the cores of the rank that we sample.
#pragma once

#include <sys/types.h>

#include <vector>

namespace stackpoll {

// Empty if the process is gone.
std::vector<std::size_t> AffinityOf(pid_t pid);

// Frees the calling thread, and those that it starts, to run on the job's other cores too. Call it
// before any other thread is started.
void LeaveRanksCores(const std::vector<std::size_t>& jobs_cores);

// For a helper process, which a thread that was bound to the rank's cores may have started.
void TakeParentsCores();

}  // namespace stackpoll
