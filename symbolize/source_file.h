#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace stackpoll {

// Whose rights apply to reading source files. Paths come from the target, and we may be root.
struct FileOwner {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

// The lines of a regular file that `owner` could read, without their endings; otherwise none.
// `root` is an open directory in which absolute paths are tried first, or -1.
std::vector<std::string> ReadSourceLines(const std::string& path, int root, const FileOwner& owner);

}  // namespace stackpoll
