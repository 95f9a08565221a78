// Where the agent and CUPTI are on this machine.
#pragma once

#include <string>
#include <vector>

#include "process/memory/address_space.h"

namespace stackpoll {

// The agent that belongs to this executable. Throws Error if there is none.
std::string FindAgent();

// The copies of CUPTI for the agent to try if the target has loaded none, best first. They are
// looked for under `root`, if that is given.
std::vector<std::string> CuptiCandidates(const MemoryMap& target, int root = -1);

}  // namespace stackpoll
