// What the modules on a stack tell: who started the thread, and whose code it is in.
#pragma once

#include <string_view>

#include "unwind/call_stack.h"

namespace stackpoll {

// The name of its file; empty for generated code.
std::string_view ModuleOf(const CodeLocation& frame);

bool IsInLoader(const CallStack& stack);
bool IsInDriver(const CallStack& stack);

// True if the stack shows that its thread is outside the driver, or in a call that the agent has
// counted.
bool IsClearOfDriver(const CallStack& stack);

// Whether the thread was started by the agent or by CUPTI.
bool IsProfilerThread(std::string_view name, const CallStack& stack);

// Whether the driver started the thread, for its own housekeeping.
bool IsDriverThread(const CallStack& stack);

// Whether kernels that are running may be waiting for the thread, though it launches none.
bool ServesKernels(const CallStack& stack);

}  // namespace stackpoll
