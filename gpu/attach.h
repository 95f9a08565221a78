#pragma once

#include <functional>
#include <string>

#include "gpu/agent_link.h"

namespace stackpoll {

// Loads `agent` into a running process, and waits until CUPTI's start-up is over or clearly has to
// wait for the target. Throws Error if the agent cannot be loaded. The sampler must not have been
// started. Gives up quietly once `cancelled` says so.
//
// `insist` overrides the caution about a seccomp filter that we cannot inspect.
void AttachAgent(const Process& process, AddressSpace& space, const AgentLink& link,
                 const std::string& agent, bool insist, const std::function<bool()>& cancelled);

}  // namespace stackpoll
