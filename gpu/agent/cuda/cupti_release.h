// What each release of CUPTI can be trusted with.
#pragma once

#include "gpu/agent/cuda/cupti_library.h"

namespace stackpoll::agent {

// None of these starts CUPTI.
std::uint32_t VersionOf(const Cupti& cupti);

// Throws Failure.
void CheckIsSafeToUse(const Cupti& cupti);

// It takes the loader's lock, so it must come before any callback.
bool SamplesBesideTracing(const Cupti& cupti);

}  // namespace stackpoll::agent
