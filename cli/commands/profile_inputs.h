#pragma once

#include <string>
#include <vector>

#include "analysis/dataset.h"
#include "analysis/selection.h"

namespace stackpoll {

// Reads one profile, or merges several. A folder stands for the *.db files in it. Of several, one
// that cannot be read becomes a warning. Throws Error if none can.
Dataset ReadProfiles(const std::vector<std::string>& inputs, const Selection& selection);

}  // namespace stackpoll
