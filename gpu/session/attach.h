#pragma once

#include <functional>
#include <string>

#include "gpu/session/agent_link.h"

namespace stackpoll {

// Whether a thread of the process is under a seccomp filter that we are not under ourselves.
bool HasStricterSeccomp(const Process& process);

// Throws Error if a seccomp filter stands in the way. We cannot inspect one, so it does unless
// the user has `trusted` it.
void CheckSeccomp(const Process& process, bool trusted);

// Whether the driver has started the thread that comes with the first context.
bool HasCudaContext(const Process& process);

// Loads `agent` into a running process, and waits until CUPTI's start-up is over or clearly has to
// wait for the target. Throws Error if the agent cannot be loaded. Gives up quietly once
// `cancelled` says so.
void AttachAgent(const Process& process, AddressSpace& space, Sampler& sampler,
                 const AgentLink& link, const std::string& agent,
                 const std::function<bool()>& cancelled);

}  // namespace stackpoll
