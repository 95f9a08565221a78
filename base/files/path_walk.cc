#include "base/files/path_walk.h"

#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <climits>
#include <filesystem>
#include <vector>

#include "base/files/files.h"

namespace stackpoll {
namespace {

// A step that fails has left its reason in errno.
class Walk {
 public:
  Walk(std::string path, int root) : rest_(std::move(path)), root_(root) {}

  UniqueFd Run() {
    while (!rest_.empty()) {
      const std::string name = rest_.substr(0, rest_.find('/'));
      rest_.erase(0, std::max<std::size_t>(name.size(), 1));
      if (name == "..") {
        // Back the way that we came: the folder's own parent may lie outside by now.
        if (!places_.empty()) places_.pop_back();
      } else if (!name.empty() && name != "." && !Enter(name)) {
        return {};
      }
    }
    return Duplicate(here());
  }

 private:
  int here() const { return places_.empty() ? root_ : places_.back().get(); }

  bool Enter(const std::string& name) {
    constexpr int kFlags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
    // With O_PATH, only O_DIRECTORY triggers an automount.
    UniqueFd place{openat(here(), name.c_str(), kFlags | O_DIRECTORY)};
    if (!place && errno == ENOTDIR) {
      place.Reset(openat(here(), name.c_str(), kFlags));
      struct stat status {};
      if (!place || fstat(place.get(), &status) != 0) return false;
      if (S_ISLNK(status.st_mode)) return Follow(place);
      errno = ENOTDIR;
      if (!rest_.empty()) return false;
    }
    if (!place) return false;
    places_.push_back(std::move(place));
    return true;
  }

  bool Follow(const UniqueFd& link) {
    errno = ELOOP;
    if (--links_left_ < 0) return false;
    std::array<char, PATH_MAX> text{};
    if (readlinkat(link.get(), "", text.data(), text.size() - 1) < 0) return false;
    if (text.front() == '/') places_.clear();
    rest_.insert(0, text.data());
    return true;
  }

  std::string rest_;
  int root_;
  std::vector<UniqueFd> places_;  // From the root down.
  int links_left_ = 40;           // As in the kernel.
};

}  // namespace

UniqueFd WalkInRoot(const std::string& path, int root) { return Walk(path, root).Run(); }

bool SharesLinkWithRoot(const std::string& path, int root) {
  std::filesystem::path folder = "/";
  for (const std::filesystem::path& name : std::filesystem::path(path).relative_path()) {
    struct stat ours {};
    struct stat theirs {};
    if (lstat((folder / name).c_str(), &ours) != 0) return false;
    if (S_ISLNK(ours.st_mode) &&
        fstatat(LocateInRoot(folder, root).get(), name.c_str(), &theirs, AT_SYMLINK_NOFOLLOW) ==
            0 &&
        ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino) {
      return true;
    }
    folder /= name;
  }
  return false;
}

}  // namespace stackpoll
