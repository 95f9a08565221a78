// New files, and who may read them.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>

#include "base/unique_fd.h"

namespace stackpoll {

inline constexpr mode_t kOwnerOnly = S_IRUSR | S_IWUSR;

// Makes a file that was not there, with the mode kOwnerOnly whatever the umask. On failure errno
// says why.
UniqueFd CreatePrivateFile(const std::string& path);

// Whether `file` is ours, or belongs to the user who ran sudo.
bool IsOwnFile(const struct stat& file);

// True if the file at `path`, or its replacement, may be chowned to the user who ran sudo: it is
// theirs, or it is root's and they could read it and replace it anyway. True without sudo.
bool IsOpenToSudoUser(const std::string& path, const struct stat& file);

// Does nothing without sudo. It takes a descriptor, since a name could lead to another file by now.
void GiveToSudoUser(int fd);

// Makes the folder and those above it, where they are missing. Under sudo, new ones are the user's.
// A failure shows when a file is made there.
void CreateFolders(const std::string& path);

// The path that the links at the end of `path` lead to, whether or not a file is there. Nothing if
// one is a link of /proc, such as /dev/stdout leads to, which stands for an open file and not for a
// name. Throws Error for a loop, and for a link that a stranger has put into a folder like /tmp.
std::optional<std::string> FollowOutputLinks(const std::string& path);

// A random name in the folder of `path`.
std::string UnusedNameBeside(const std::string& path);

// A private temporary file beside `destination`. It is removed unless Publish() renames it to that.
class Draft {
 public:
  // On failure it is false, and errno says why.
  explicit Draft(std::string destination);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  explicit operator bool() const { return static_cast<bool>(file_); }
  int fd() const { return file_.get(); }
  const std::string& path() const { return path_; }

  // Returns false, with errno set, if the rename fails.
  bool Publish();

 private:
  std::string destination_;
  std::string path_;
  UniqueFd file_;
};

}  // namespace stackpoll
