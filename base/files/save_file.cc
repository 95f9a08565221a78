#include "base/files/save_file.h"

#include <sys/resource.h>

#include "base/files/draft.h"
#include "base/files/files.h"
#include "base/files/write_error.h"

namespace stackpoll {
namespace {

mode_t ModeByUmask() {
  const mode_t mask = umask(S_IRWXG | S_IRWXO);
  umask(mask);
  return DEFFILEMODE & ~mask;
}

// NFS, and a quota, may report a lack of space only when the data reach the disk.
void WriteToDisk(int fd, std::string_view bytes, const std::string& path) {
  if (!WriteAll(fd, bytes) || (fsync(fd) != 0 && errno != EINVAL)) throw WriteError(path);
}

Saved WriteToStream(const std::string& path, std::string_view bytes) {
  // With O_CREAT, the kernel applies fs.protected_fifos.
  const UniqueFd file{
      open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, kOwnerOnly)};
  if (file && WriteAll(file.get(), bytes)) return Saved::kWhole;
  if (errno == EPIPE) return Saved::kReaderGone;
  throw WriteError(path);
}

// For a file that can be written but not replaced: its folder is not writable, or it is a mount
// point. The space is allocated first, so that a full disk leaves it intact.
void Overwrite(const std::string& place, std::string_view bytes, Readers readers,
               const std::string& path) {
  const UniqueFd file{open(place.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) throw WriteError(path);
  if (readers == Readers::kOwner && !IsOwnFile(status)) {
    throw WriteError(path, "it is another user's, who could read it, and cannot be replaced");
  }
  const auto size = static_cast<off_t>(bytes.size());
  if (fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, std::max<off_t>(size, 1)) != 0 &&
      errno != EOPNOTSUPP) {
    throw WriteError(path);
  }
  if (readers == Readers::kOwner) fchmod(file.get(), kOwnerOnly);
  WriteToDisk(file.get(), bytes, path);
  if (ftruncate(file.get(), size) != 0) throw WriteError(path);
}

}  // namespace

Saved SaveFile(const std::string& path, std::string_view bytes, Readers readers) {
  const std::optional<std::string> place = FollowOutputLinks(path);
  struct stat earlier {};
  const bool replaces = place && lstat(place->c_str(), &earlier) == 0;
  if (!place || (replaces && !S_ISREG(earlier.st_mode))) return WriteToStream(path, bytes);
  if (replaces && access(place->c_str(), W_OK) != 0) throw WriteError(path);
  // Past this limit a write raises SIGXFSZ.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes.size() > limit.rlim_cur) {
    throw WriteError(path, EFBIG);
  }

  Draft draft(*place);
  if (draft) {
    const bool given = !replaces || IsOpenToSudoUser(*place, earlier);
    if (readers == Readers::kAsUsual) {
      fchmod(draft.fd(), replaces ? earlier.st_mode & DEFFILEMODE : ModeByUmask());
    }
    WriteToDisk(draft.fd(), bytes, path);
    if (given) GiveToSudoUser(draft.fd());
    if (draft.Publish())
      return given || readers != Readers::kOwner ? Saved::kWhole : Saved::kForRootOnly;
  }
  const bool irreplaceable = errno == EACCES || errno == EPERM || errno == EROFS || errno == EBUSY;
  if (!replaces || !irreplaceable) throw WriteError(path);
  Overwrite(*place, bytes, readers, path);
  return Saved::kWhole;
}

}  // namespace stackpoll
