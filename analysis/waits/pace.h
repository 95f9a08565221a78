#pragma once

#include <vector>

#include "analysis/waits/wait_chains.h"

namespace stackpoll {

// The id of the group whose time a verdict is to explain. Clears `idle` for it, and for the groups
// that it waits for. `groups` are by id, and not empty.
Id FindPaceSetter(const GroupedProfile& grouped, WaitChains& chains,
                  std::vector<GroupReport>& groups);

// Gives the lines of the groups that are not idle the threads that they wait for.
void AddParties(const GroupedProfile& grouped, WaitChains& chains,
                std::vector<GroupReport>& groups);

}  // namespace stackpoll
