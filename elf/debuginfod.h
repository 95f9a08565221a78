#pragma once

#include <string_view>

#include "base/unique_fd.h"

namespace stackpoll {

// Whether DEBUGINFOD_URLS names any server, and whether elfutils' client library is installed.
bool WantsDebuginfod();
bool HasDebuginfodClient();

// The debug file with this build id, from those servers or their cache. No request is made unless
// DEBUGINFOD_URLS is set.
UniqueFd FetchDebugFile(std::string_view build_id);

}  // namespace stackpoll
