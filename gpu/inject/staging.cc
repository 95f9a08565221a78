#include "gpu/inject/staging.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <random>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/files/files.h"
#include "base/text.h"

namespace stackpoll {
namespace {

constexpr const char* kStagingRemedy =
    "mount stackpoll's folder into the container at the same path, or run stackpoll inside it";

}  // namespace

// The target controls this file system, so everything is reached through handles and made anew.
Staging::Staging(int root) : name_(fmt::format("stackpoll-{:08x}", std::random_device()())) {
  constexpr mode_t kReadableByAll = 0755;
  for (const char* path : {"/tmp", "/var/tmp", "/run", "/dev/shm"}) {
    parent_ = LocateInRoot(path, root);
    struct statvfs mount {};
    if (fstatvfs(parent_.get(), &mount) != 0 || (mount.f_flag & ST_NOEXEC) != 0 ||
        mkdirat(parent_.get(), name_.c_str(), S_IRWXU) != 0) {
      continue;
    }
    folder_.Reset(
        openat(parent_.get(), name_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    struct stat status {};
    if (fstat(folder_.get(), &status) == 0 && status.st_uid == geteuid() &&
        fchmod(folder_.get(), kReadableByAll) == 0) {
      parent_path_ = path;
      StartCleaner();
      return;
    }
    unlinkat(parent_.get(), name_.c_str(), AT_REMOVEDIR);
  }
  throw Error("the target's container has no temporary folder that the GPU agent can be copied to",
              kStagingRemedy);
}

Staging::~Staging() {
  Remove();
  kill(cleaner_, SIGKILL);
  waitpid(cleaner_, nullptr, 0);
}

// Other threads may hold any lock at the fork, so the child makes nothing but system calls.
void Staging::StartCleaner() {
  std::array<int, 2> ends{-1, -1};
  cleaner_ = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  const UniqueFd until_our_end{ends[0]};
  lifeline_.Reset(ends[1]);
  if (cleaner_ < 0) {
    const std::string cause = ErrnoText();
    Remove();
    throw Error("cannot start a process to clean up in the target's container: " + cause,
                "check `ulimit -u` and `-n`");
  }
  // Both do this, so that it is out of our process group before anything is copied.
  setpgid(cleaner_, 0);
  if (cleaner_ > 0) return;
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  prctl(PR_SET_NAME, "sp-cleanup");  // Not matched by `pkill stackpoll`.
  CloseAllBut(std::array{until_our_end.get(), parent_.get(), folder_.get()});
  char none = 0;
  static_cast<void>(TEMP_FAILURE_RETRY(read(until_our_end.get(), &none, 1)));
  Remove();
  _exit(0);
}

void Staging::Remove() const {
  ForEachName(folder_.get(), [this](const char* name) { unlinkat(folder_.get(), name, 0); });
  unlinkat(parent_.get(), name_.c_str(), AT_REMOVEDIR);
}

std::string Staging::Add(const std::string& path) {
  constexpr mode_t kReadOnly = 0555;
  const std::string name{BaseName(path)};
  const std::optional<std::string> bytes = ReadFile(path);
  const UniqueFd copy{
      openat(folder_.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0)};
  if (!bytes || !copy || !WriteAll(copy.get(), *bytes) || fchmod(copy.get(), kReadOnly) != 0) {
    throw Error(fmt::format("cannot copy {} to {} in the target's container: {}", path,
                            parent_path_, ErrnoText()),
                kStagingRemedy);
  }
  return fmt::format("{}/{}/{}", parent_path_, name_, name);
}

}  // namespace stackpoll
