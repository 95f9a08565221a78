#pragma once

#include <functional>

namespace stackpoll {

// Runs `work`, and every thread that it starts, on a stack of the usual 8 MB, whatever `ulimit -s`
// says. A small limit would crash us, and under `ulimit -v` a huge one leaves room for no thread.
// The limit itself stays, for a launched command to inherit. `work` must not throw, and
// gives the exit status; this may exit with that instead of returning it.
int RunOnUsualStacks(const std::function<int()>& work);

}  // namespace stackpoll
