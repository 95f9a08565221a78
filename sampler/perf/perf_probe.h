#pragma once

#include <memory>

#include "sampler/capture.h"

namespace stackpoll {

// Has the kernel copy a running thread's stack: after 100 µs on a core, or when it leaves the core
// if that is sooner. Null, with errno set, if it refuses.
std::unique_ptr<Capture> StartProbe(const ThreadWatch& watch);

}  // namespace stackpoll
