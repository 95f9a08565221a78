#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/analysis.h"

namespace stackpoll {

// What the intervals support about the group that sets the pace. docs/statistics.md has the rules.
std::optional<Verdict> Judge(const Analysis& analysis);

}  // namespace stackpoll
