#include "base/descriptors.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/text.h"
#include "base/unique_fd.h"

namespace stackpoll {

namespace {

template <typename Visit>
void ForEachDescriptor(Visit visit) {
  const UniqueFd list{open("/proc/self/fd", O_RDONLY | O_CLOEXEC)};
  ForEachName(list.get(), [&](const char* name) {
    const std::optional<int> fd = ParseInteger<int>(name);
    if (fd && *fd != list.get()) visit(*fd);
  });
}

}  // namespace

void CloseAllBut(std::span<const int> kept) {
  const auto close_other = [&](int fd) {
    if (std::ranges::count(kept, fd) == 0) close(fd);
  };
  close_other(STDIN_FILENO);  // The list takes a descriptor too.
  ForEachDescriptor(close_other);
}

void DropInheritedPipes() {
  const UniqueFd null{open("/dev/null", O_RDWR | O_CLOEXEC)};
  ForEachDescriptor([&](int fd) {
    struct stat status {};
    // All that we open is closed on exec. The number stays taken, as that of stdin or stdout must.
    if (fd != STDERR_FILENO && fcntl(fd, F_GETFD) == 0 && fstat(fd, &status) == 0 &&
        (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))) {
      dup2(null.get(), fd);
    }
  });
}

}  // namespace stackpoll
