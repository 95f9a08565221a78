// Collects a launched program's NVTX ranges, from its first until the first session ends. The
// agent implements NVTX's calls itself, since they may come long before CUDA or CUPTI is loaded.
#pragma once

#include <cstdint>

#include "gpu/agent/collectors/mailbox.h"

namespace stackpoll::agent {

// Points one library's copy of NVTX at us. Returns false if that copy is of an unknown kind.
bool InstallNvtxHooks(const void* (*tables)(std::uint32_t)) noexcept;

// Posts the ranges that have ended, and the open ones up to now.
void CollectNvtxRanges(Mailbox& mailbox);

void StopNvtxRanges();

}  // namespace stackpoll::agent
