#pragma once

#include "analysis/waits/wait_chains.h"

namespace stackpoll {

// Sets the verdict's `top_line`, `chain`, `inside` and `callers` from the time of one group that
// does not end in a wait for a GPU with known work, or with `past_waits` for one that is seen to be
// busy. Returns the share that its removal would spare.
std::optional<Share> FindTopHostLine(const GroupedProfile& grouped, WaitChains& chains, Id group,
                                     bool past_waits, Verdict& verdict);

}  // namespace stackpoll
