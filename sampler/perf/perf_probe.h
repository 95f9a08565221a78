#pragma once

#include <memory>

#include "base/poll_set.h"
#include "sampler/capture.h"
#include "sampler/perf/overdue_filter.h"

namespace stackpoll {

// Has the kernel copy a thread's stack once it has spent `delay` on a core, and then makes `wakers`
// readable. `overdue` serves all of that thread's probes. Null if the kernel refuses.
std::unique_ptr<Capture> StartProbe(const ThreadWatch& watch, Duration delay,
                                    OverdueFilter& overdue, const PollSet& wakers);

}  // namespace stackpoll
