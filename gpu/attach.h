#pragma once

#include <functional>
#include <string>

#include "gpu/agent_link.h"

namespace stackpoll {

// Throws Error if a container or, unless we `insist`, a seccomp filter stands in the way.
void CheckAgentCanReachUs(const Process& process, const std::string& agent, bool insist);

// Loads `agent` into a running process, and waits until CUPTI's start-up is over or clearly has to
// wait for the target. Throws Error if the agent cannot be loaded. The sampler must not have been
// started. Gives up quietly once `cancelled` says so.
//
// `insist` overrides the caution about a seccomp filter that we cannot inspect.
void AttachAgent(const Process& process, AddressSpace& space, const AgentLink& link,
                 const std::string& agent, bool insist, const std::function<bool()>& cancelled);

}  // namespace stackpoll
