#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "base/unique_fd.h"

namespace stackpoll {

// Whether DEBUGINFOD_URLS names any server, and whether elfutils' client library is installed.
bool WantsDebuginfod();
bool HasDebuginfodClient();

struct Download {
  enum class State { kUnderWay, kAnswered, kFailed };  // That the file is not there is an answer.
  State state = State::kUnderWay;
  std::int64_t bytes = 0;
  std::int64_t total = 0;  // 0 if it is unknown.
};

// `watcher` hears of the start and the end of each later request, and of its progress.
void WatchDownloads(std::function<void(const Download&)> watcher);

// From now on, only what the client has in its cache is found.
void LeaveDebuginfodServersAlone();

// The debug file with this build id, from those servers or their cache. No request is made unless
// DEBUGINFOD_URLS is set. It can block for minutes. Use from one thread.
UniqueFd FetchDebugFile(std::string_view build_id);

}  // namespace stackpoll
