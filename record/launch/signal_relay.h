#pragma once

#include "record/launch/launch_link.h"

namespace stackpoll {

// The work of the process that record/launch/launch_link.h calls the relay. It passes on the
// signals that have not reached the command by themselves, and is stopped while the command is.
// Returns the recorder's wait status, once that and the command have both ended.
int RelaySignals(LaunchLink& link, pid_t recorder);

}  // namespace stackpoll
