#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/unique_fd.h"

namespace stackpoll {

// Whose rights apply to files whose text we keep. Their paths come from the target, and we may be
// root.
struct FileOwner {
  uid_t uid = 65534;  // Those of nobody.
  gid_t gid = 65534;
  std::vector<gid_t> groups;
};

// Opens a regular file that `owner` could read. `root` is an open directory in which an absolute
// path is tried first, or -1. Outside it, the owner counts for no more than anyone.
UniqueFd OpenAsOwner(const std::string& path, int root, const FileOwner& owner);

// The lines of a source file, without their endings; none if it cannot be one.
std::vector<std::string> ReadSourceLines(const UniqueFd& file);

}  // namespace stackpoll
