// Paths that are followed one name at a time, since a link in them is not to be trusted.
#pragma once

#include <string>

#include "base/unique_fd.h"

namespace stackpoll {

// What openat2 does with O_PATH and RESOLVE_IN_ROOT: neither a link nor ".." leads out of `root`.
// On failure errno says why.
UniqueFd WalkInRoot(const std::string& path, int root);

// Whether the absolute `path`, as we see it, goes through a link that is also at that place under
// `root`, as one in a folder that a container shares with us is.
bool SharesLinkWithRoot(const std::string& path, int root);

}  // namespace stackpoll
