#include "base/files/draft.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <climits>
#include <ctime>
#include <filesystem>
#include <random>

#include "base/files/files.h"
#include "base/files/write_error.h"
#include "base/text.h"

namespace stackpoll {
namespace {

namespace fs = std::filesystem;

std::optional<uid_t> SudoId(const char* variable) {
  return geteuid() == 0 ? ParseInteger<uid_t>(Environment(variable).value_or("")) : std::nullopt;
}

fs::path FolderOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

struct stat StatusOfFolder(const fs::path& path) {
  struct stat status {};
  stat(FolderOf(path).c_str(), &status);
  return status;
}

// The rule of fs.protected_symlinks, which the kernel cannot apply to a link that we read.
bool IsPlanted(const fs::path& path, const struct stat& link) {
  constexpr mode_t kLikeTmp = S_ISVTX | S_IWOTH;
  const struct stat folder = StatusOfFolder(path);
  return (folder.st_mode & kLikeTmp) == kLikeTmp && !IsOwnFile(link) &&
         link.st_uid != folder.st_uid;
}

}  // namespace

UniqueFd CreatePrivateFile(const std::string& path) {
  UniqueFd file{open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, kOwnerOnly)};
  // This fails only where the mount fixes all modes, as with FAT.
  if (file) fchmod(file.get(), kOwnerOnly);
  return file;
}

bool IsOwnFile(const struct stat& file) {
  return file.st_uid == geteuid() || file.st_uid == SudoId("SUDO_UID");
}

bool IsOpenToSudoUser(const std::string& path, const struct stat& file) {
  const std::optional<uid_t> user = SudoId("SUDO_UID");
  if (!user || file.st_uid == *user) return true;
  const struct stat folder = StatusOfFolder(path);
  const bool replaceable =
      folder.st_uid == *user || (folder.st_mode & (S_ISVTX | S_IWOTH)) == S_IWOTH;
  return replaceable && file.st_uid == 0 && file.st_nlink == 1 && (file.st_mode & S_IROTH) != 0;
}

void GiveToSudoUser(int fd) {
  const std::optional<uid_t> user = SudoId("SUDO_UID");
  if (!user) return;
  // Where root may not, as on NFS with root_squash, the file stays with whoever root counts as.
  [[maybe_unused]] const int result = fchown(fd, *user, SudoId("SUDO_GID").value_or(getegid()));
}

void CreateFolders(const std::string& path) {
  const std::time_t start = std::time(nullptr);
  fs::path folder;
  for (const fs::path& name : fs::path(path)) {
    const UniqueFd parent{open(folder.empty() ? "." : folder.c_str(), O_PATH | O_CLOEXEC)};
    folder /= name;
    if (mkdirat(parent.get(), name.c_str(), ACCESSPERMS) != 0) continue;
    // An older folder may have been put in its place. Other ranks may be filling this one already.
    const UniqueFd made{openat(parent.get(), name.c_str(), O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
    struct statx status {};
    if (statx(made.get(), "", AT_EMPTY_PATH, STATX_UID | STATX_BTIME, &status) == 0 &&
        status.stx_uid == geteuid() &&
        ((status.stx_mask & STATX_BTIME) == 0 || status.stx_btime.tv_sec >= start - 1)) {
      GiveToSudoUser(made.get());
    }
  }
}

std::optional<std::string> FollowOutputLinks(const std::string& path) {
  constexpr int kMostLinks = 40;
  fs::path place = path;
  for (int links = 0; links <= kMostLinks; ++links) {
    // One descriptor serves the check and the read, so the link cannot be swapped between them.
    const UniqueFd link{open(place.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
    struct stat status {};
    if (!link && errno != ENOENT) throw WriteError(path);
    if (!link || fstat(link.get(), &status) != 0 || !S_ISLNK(status.st_mode)) return place;
    struct statfs mount {};
    if (fstatfs(link.get(), &mount) == 0 && mount.f_type == PROC_SUPER_MAGIC) return std::nullopt;
    if (IsPlanted(place, status)) {
      throw WriteError(path, place.string() + " is another user's link in a shared folder");
    }
    std::string text(PATH_MAX, '\0');
    if (readlinkat(link.get(), "", text.data(), text.size() - 1) < 0) throw WriteError(path);
    place = FolderOf(place) / text.c_str();
  }
  throw WriteError(path, ELOOP);
}

std::string UnusedNameBeside(const std::string& path) {
  return FolderOf(path) / (".stackpoll-" + std::to_string(std::random_device{}()) + ".tmp");
}

Draft::Draft(std::string destination)
    : destination_(std::move(destination)),
      path_(UnusedNameBeside(destination_)),
      file_(CreatePrivateFile(path_)) {}

Draft::~Draft() {
  if (file_ && path_ != destination_) unlink(path_.c_str());
}

bool Draft::Publish() {
  if (rename(path_.c_str(), destination_.c_str()) != 0) return false;
  path_ = destination_;
  return true;
}

}  // namespace stackpoll
