#pragma once

#include <memory>

#include "sampler/capture.h"

namespace stackpoll {

// Stops a thread with ptrace. Null if the thread is gone or cannot be traced. `blocked` is what the
// last /proc poll said.
std::unique_ptr<Capture> StartStop(const ThreadWatch& watch, bool blocked);

}  // namespace stackpoll
