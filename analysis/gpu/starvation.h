#pragma once

#include "analysis/grouped_profile.h"

namespace stackpoll {

// The lines that each group that is not idle was on while `gpu` had nothing to do.
std::optional<std::vector<Starvation>> FindStarvation(const GroupedProfile& grouped,
                                                      const std::vector<GroupReport>& groups,
                                                      const GpuReport& gpu);

}  // namespace stackpoll
