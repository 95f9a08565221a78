#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/analysis.h"

namespace stackpoll {

// What the intervals support about the group that sets the pace. docs/statistics.md has the rules.
std::optional<Verdict> Judge(const Analysis& analysis);

// The report's verdict in sentences; none if it has no verdict.
std::vector<std::string> VerdictSentences(const Report& report);

}  // namespace stackpoll
