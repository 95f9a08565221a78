// From the value of --output to the path of a profile.
#pragma once

#include <string>
#include <string_view>

#include "cli/options/options.h"
#include "process/process.h"

namespace stackpoll {

std::string HostName();

// Replaces %p with the pid, %h with the host, %r with the rank and %% with %. Throws UsageError.
std::string ExpandOutputName(std::string_view pattern, pid_t pid, std::string_view host,
                             std::int64_t rank);

// The profile's name for this process, with `%r` and the like still in it.
std::string OutputPattern(const RecordOptions& options);

// The same with those filled in for the job's `first` process. Makes the folders of a name with %r.
std::string OutputPath(const RecordOptions& options, const Process& first);

}  // namespace stackpoll
