#pragma once

#include <functional>

namespace stackpoll {

// Runs `work` in a process of its own that shares our memory and descriptors, and waits for it.
//
// A tracer that is killed just after its stop has interrupted a call leaves that call to fail with
// EINTR, and one that gets SIGSTOP holds its thread. Signals to this process, or to its group, do
// not reach that one; when we die, it repairs and releases the threads that it has seized, and
// exits.
//
// `work` runs on the calling thread instead if there can be no such process, or if `can_work`
// returns false in it. Neither may throw.
void RunAsSurvivor(const std::function<bool()>& can_work, const std::function<void()>& work);

}  // namespace stackpoll
