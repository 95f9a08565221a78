#pragma once

#include <optional>
#include <string_view>

#include "profile/warning.h"

namespace stackpoll {

// From the text of /proc/stat before and after a recording: whether a hypervisor has taken enough
// of the cores' time to matter. No thread's own totals show that.
std::optional<Warning> ExplainStolenTime(std::string_view before, std::string_view after);

}  // namespace stackpoll
