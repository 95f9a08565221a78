// Adds a thread's Python frames to the copy of its stack, and later to the unwound stack.
#pragma once

#include <span>

#include "unwind/call_stack.h"
#include "unwind/stack_copy.h"

namespace stackpoll {

// The thread has not run since `copy` was taken.
void CopyPythonFrames(pid_t tid, const MemoryMap& map, StackCopy& copy);

// For a copy by the kernel, of a thread that runs on: finds out whether it runs Python, so that its
// frames can be read later.
void LocatePythonThread(pid_t tid, const MemoryMap& map, const StackCopy& copy);

// Replaces all that the interpreter runs in `stack` with frames from another time.
CallStack WithPythonFrames(CallStack stack, const PythonCopy& python);

// `sps` are the stack pointers of the frames of `stack`, which was unwound from `copy`.
void PlacePythonFrames(const StackCopy& copy, std::span<const std::uint64_t> sps, CallStack& stack);

}  // namespace stackpoll
