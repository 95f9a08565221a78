#pragma once

#include <fcntl.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "base/unique_fd.h"

namespace stackpoll {

// Opens for reading, relative to `directory`. On failure errno says why.
UniqueFd OpenToRead(const std::string& path, int directory = AT_FDCWD);

// As OpenToRead, for paths that the target chose: opening a device or a FIFO can block or have
// side effects, so anything but a regular file is refused.
UniqueFd OpenRegularFile(const std::string& path, int directory = AT_FDCWD);

// The same for an absolute path as a process with that root folder sees it, links included.
UniqueFd OpenRegularFileInRoot(const std::string& path, int root);

// An O_PATH descriptor for a file or folder under that root.
UniqueFd LocateInRoot(const std::string& path, int root);

UniqueFd Duplicate(int fd);

// Since 1970; 0 on failure.
std::chrono::nanoseconds ModificationTime(int fd);

std::optional<std::string> ReadToEnd(const UniqueFd& file);
std::optional<std::string> ReadFile(const std::string& path, int directory = AT_FDCWD);

// Reads the first 256 bytes again. For a /proc file that is kept open, it takes microseconds.
// Empty, with errno set, on failure.
std::string Reread(const UniqueFd& file);

// Returns false, with errno set, unless every byte was written.
bool WriteAll(int fd, std::string_view bytes);

// The value of an environment variable, or nothing if it is unset or empty.
std::optional<std::string> Environment(const char* name);

}  // namespace stackpoll
