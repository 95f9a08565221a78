#pragma once

#include <vector>

#include "analysis/grouped_profile.h"

namespace stackpoll {

// Host functions and GPU operations on one scale: the share of instants at which each was under
// way, on any thread that is not idle or on its GPU.
std::vector<RunShare> WholeRunShares(const GroupedProfile& grouped, const Report& report);

}  // namespace stackpoll
