// The limits that the agent applies, and that the profiler's warnings quote.
#pragma once

#include <cstddef>

#include "base/wire/stream.h"

namespace stackpoll::protocol {

// With less free GPU memory than this, PC sampling might take what the target allocates next.
inline constexpr std::size_t kLeastFreeGpuBytes = 256 << 20;

// The agent does not send a cubin of this size or more.
inline constexpr std::size_t kMaxCubinBytes = wire::kMaxMessageBytes / 2;

}  // namespace stackpoll::protocol
