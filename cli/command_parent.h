#pragma once

#include <string>
#include <vector>

#include "cli/launch_link.h"

namespace stackpoll {

// As fork(2), with the process that cli/launch_link.h calls the parent in between. That one exits
// once the child has.
pid_t ForkBelowParent(LaunchLink& link, const std::vector<std::string>& command);

}  // namespace stackpoll
