#include "base/files.h"

#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdlib>

namespace stackpoll {

UniqueFd OpenToRead(const std::string& path, int directory) {
  return UniqueFd{openat(directory, path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
}

UniqueFd OpenRegularFile(const std::string& path, int directory) {
  struct stat status {};
  if (fstatat(directory, path.c_str(), &status, 0) != 0) return {};
  if (!S_ISREG(status.st_mode)) {
    errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    return {};
  }
  return OpenToRead(path, directory);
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
