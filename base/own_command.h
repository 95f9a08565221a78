#pragma once

#include <string>
#include <vector>

namespace stackpoll {

// The first arguments with which /proc/self/exe runs this program again. That file is the dynamic
// loader if the program was started through one, as the portable tarball does on an old glibc.
std::vector<std::string> OwnCommand();

}  // namespace stackpoll
