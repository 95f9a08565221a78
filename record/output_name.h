// From the pattern for its name to the path of a profile.
#pragma once

#include <string>
#include <string_view>

#include "process/process.h"
#include "record/record.h"

namespace stackpoll {

std::string HostName();

// Replaces %p with the pid, %h with the host, %r with the rank and %% with %. Nothing if there
// is any other %.
std::optional<std::string> ExpandOutputName(std::string_view pattern, pid_t pid,
                                            std::string_view host, std::int64_t rank);

// The profile's name for this process, with `%r` and the like still in it.
std::string OutputPattern(const RecordConfig& config);

// The same with those filled in for the job's `first` process. Makes the folders of a name with %r.
std::string OutputPath(const RecordConfig& config, const Process& first);

}  // namespace stackpoll
