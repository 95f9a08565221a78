#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/grouped_profile.h"

namespace stackpoll {

// What the intervals support about the group that is the bottleneck. docs/design/statistics.md has
// the rules.
std::optional<Verdict> Judge(const GroupedProfile& grouped, const Report& report);

}  // namespace stackpoll
