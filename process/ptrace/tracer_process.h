#pragma once

#include <functional>

#include "process/process.h"

namespace stackpoll {

// Runs `work` in a process of its own that shares our memory and descriptors, and waits for it.
//
// A tracer that is killed just after its stop has interrupted a call leaves that call to fail with
// EINTR, and one that gets SIGSTOP holds its thread. Signals to this process, or to its group, do
// not reach that one; when we die, it repairs and releases the threads that it has seized, and
// exits.
//
// `work` runs on the calling thread instead if there can be no such process, or if that may not
// trace `target`. Either way, the threads that it has seized are released when it ends. What it
// throws is thrown from here.
void RunInTracerProcess(const Process& target, const std::function<void()>& work);

}  // namespace stackpoll
