#pragma once

#include <optional>

#include "analysis/grouped_profile.h"

namespace stackpoll {

// Tests `group.lines[top]` against the runner-up, if there is one.
std::optional<Lead> FindLead(const GroupedProfile& grouped, const GroupReport& group,
                             std::size_t top);

}  // namespace stackpoll
