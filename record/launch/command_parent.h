#pragma once

#include <string>
#include <vector>

#include "record/launch/launch_link.h"

namespace stackpoll {

// As fork(2), with the process that record/launch/launch_link.h calls the parent in between. That
// one exits once the child has.
pid_t ForkBelowParent(LaunchLink& link, const std::vector<std::string>& command);

}  // namespace stackpoll
