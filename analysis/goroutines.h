#pragma once

#include "analysis/dataset.h"

namespace stackpoll {

// Go moves its goroutines among threads, and parks those that it has no work for. So at each
// instant the main thread of a Go program trades samples with the one that runs the main goroutine,
// or else with one that is at work. It then waits only when the whole program does.
void FollowGoroutines(Dataset& profile);

}  // namespace stackpoll
