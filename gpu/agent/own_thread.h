// Captures the state of the calling thread, one of the target's, inside a CUPTI callback.
#pragma once

#include "gpu/protocol/protocol.h"
#include "python/frame_walker.h"

namespace stackpoll::agent {

std::int32_t OwnThreadId();

// Fills in the registers and the stack, for the profiler to unwind. Both stay empty on a stack
// that glibc does not know the end of, such as a coroutine's.
void CopyOwnStack(protocol::Launch& launch);

// For PythonFrames. It reads through the kernel, so that a wrong pointer cannot harm the target.
std::optional<std::string> CopyOwnPythonFrames(const python::Runtime& runtime);

}  // namespace stackpoll::agent
