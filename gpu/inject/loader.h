#pragma once

#include <string>

#include "base/clock.h"
#include "process/memory/address_space.h"
#include "process/process.h"

namespace stackpoll {

// Makes a running process load `library`, or, if it has a library of that name already, call the
// function `symbol` in it. It borrows one thread at a safe point, and returns once that thread is
// on its way: the thread puts itself back as it was, whether or not we live to see it.
//
// Throws Error, with the target untouched, if that cannot be done safely before `deadline`.
// Nothing else in this process may trace the target meanwhile.
void LoadIntoProcess(const Process& process, AddressSpace& space, const std::string& library,
                     const std::string& symbol, Time deadline);

}  // namespace stackpoll
