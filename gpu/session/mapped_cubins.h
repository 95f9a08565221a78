#pragma once

#include <functional>

#include "base/clock.h"
#include "process/memory/address_space.h"
#include "symbolize/cuda/fat_binary.h"

namespace stackpoll {

// Visits the cubins in a process's files until either function returns false or the deadline
// passes. The frameworks' libraries unpack to gigabytes, so the smallest fat binaries come first.
void VisitMappedCubins(const MemoryMap& map, Time deadline, const std::function<bool()>& next_file,
                       const std::function<bool(const PackedCubin&)>& visit);

// Whether a kernel in those files calls cudaGraphLaunch, as far as half a second's search shows.
bool HasKernelThatLaunchesGraphs(const MemoryMap& map);

}  // namespace stackpoll
