#pragma once

#include "analysis/report.h"
#include "analysis/waits/wait_chains.h"

namespace stackpoll {

// What holds back the group with that id, and the line to change, as far as the intervals can tell.
// docs/design/statistics.md has the rules.
Verdict Judge(const GroupedProfile& grouped, WaitChains& chains, Id group, const Report& report);

}  // namespace stackpoll
