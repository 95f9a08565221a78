#include "base/files/files.h"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstdlib>

#include "base/files/path_walk.h"

namespace stackpoll {
namespace {

// `place` is an O_PATH descriptor. Going through it leaves no time to swap the file after the
// check.
UniqueFd ReopenIfRegular(const UniqueFd& place) {
  struct stat status {};
  if (!place || fstat(place.get(), &status) != 0) return {};
  if (!S_ISREG(status.st_mode)) {
    errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    return {};
  }
  return OpenToRead("/proc/thread-self/fd/" + std::to_string(place.get()));
}

UniqueFd ResolveInRoot(const std::string& path, int root) {
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
  return UniqueFd{static_cast<int>(syscall(SYS_openat2, root, path.c_str(), &how, sizeof how))};
}

}  // namespace

UniqueFd OpenToRead(const std::string& path, int directory) {
  return UniqueFd{openat(directory, path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
}

UniqueFd OpenRegularFile(const std::string& path, int directory) {
  return ReopenIfRegular(UniqueFd{openat(directory, path.c_str(), O_PATH | O_CLOEXEC)});
}

UniqueFd LocateInRoot(const std::string& path, int root) {
  if (root < 0 || !path.starts_with('/')) return {};
  // Linux before 5.6 lacks the call, and a seccomp filter can refuse it with any error.
  static const bool has_openat2 = !!ResolveInRoot("/", AT_FDCWD);
  if (has_openat2) {
    UniqueFd place = ResolveInRoot(path, root);
    // It gives up on ".." if anything on the machine is renamed or mounted meanwhile.
    if (place || errno != EAGAIN) return place;
  }
  return WalkInRoot(path, root);
}

UniqueFd OpenRegularFileInRoot(const std::string& path, int root) {
  return ReopenIfRegular(LocateInRoot(path, root));
}

UniqueFd Duplicate(int fd) { return UniqueFd{fcntl(fd, F_DUPFD_CLOEXEC, 0)}; }

std::chrono::nanoseconds ModificationTime(int fd) {
  struct stat status {};
  fstat(fd, &status);
  return std::chrono::seconds(status.st_mtim.tv_sec) +
         std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

std::optional<std::string> ReadToEnd(const UniqueFd& file) {
  if (!file) return std::nullopt;
  std::string contents;
  std::array<char, 16384> buffer{};
  for (;;) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), buffer.data(), buffer.size()));
    if (count < 0) return std::nullopt;
    if (count == 0) return contents;
    contents.append(buffer.data(), static_cast<std::size_t>(count));
  }
}

std::optional<std::string> ReadFile(const std::string& path, int directory) {
  return ReadToEnd(OpenToRead(path, directory));
}

std::string Reread(const UniqueFd& file) {
  std::array<char, 256> buffer{};
  const ssize_t count = pread(file.get(), buffer.data(), buffer.size(), 0);
  return {buffer.data(), count < 0 ? 0 : static_cast<std::size_t>(count)};
}

bool WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (count < 0) return false;
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
  return true;
}

std::optional<std::string> Environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace stackpoll
