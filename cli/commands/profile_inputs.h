#pragma once

#include <string>
#include <vector>

#include "analysis/selection.h"
#include "profile/profile.h"

namespace stackpoll {

// Reads one profile, or merges several. A folder stands for the *.db files in it. Of several, one
// that cannot be read becomes a warning. Throws Error if none can.
Profile ReadProfiles(const std::vector<std::string>& inputs, const Selection& selection);

}  // namespace stackpoll
