#pragma once

#include <memory>

#include "base/poll_set.h"
#include "sampler/capture.h"

namespace stackpoll {

// Has the kernel copy a thread's stack once it has spent `delay` on a core, and then makes `wakers`
// readable. Null if the kernel refuses. A thread's own timer slows its switches, so one that
// `switches_often` is first tried with a timer on its core.
std::unique_ptr<Capture> StartProbe(const ThreadWatch& watch, Duration delay, bool switches_often,
                                    const PollSet& wakers);

}  // namespace stackpoll
