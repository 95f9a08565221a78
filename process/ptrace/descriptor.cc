#include "process/ptrace/descriptor.h"

#include <fcntl.h>
#include <linux/major.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <cerrno>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "base/unique_fd.h"
#include "process/procfs.h"
#include "process/ptrace/tracee.h"

namespace stackpoll {
namespace {

// The table's columns are Num, RefCount, Protocol, Flags, Type, St and Inode. Each read gives whole
// rows, as long as it asks for more than the page in which the kernel gathers them.
bool IsListedAsUnixStream(pid_t tid, std::uint64_t inode) {
  const UniqueFd table{open(ProcPath(tid, "net/unix").get(), O_RDONLY | O_CLOEXEC)};
  std::array<char, 8192> text{};
  for (ssize_t size = 0; (size = read(table.get(), text.data(), text.size())) > 0;) {
    for (std::string_view rows(text.data(), static_cast<std::size_t>(size)); !rows.empty();) {
      std::string_view row = TakeUntil(rows, '\n');
      std::array<std::string_view, 7> columns;
      for (std::string_view& column : columns) column = TakeUntil(row = Trim(row), ' ');
      if (ParseInteger<std::uint64_t>(columns[6]) == inode)
        return ParseInteger<int>(columns[4], 16) == SOCK_STREAM;
    }
  }
  return false;
}

}  // namespace

Descriptor::Descriptor(pid_t tid, std::uint64_t fd) : tid_(tid), fd_(static_cast<int>(fd)) {
  const int result = statx(AT_FDCWD, ProcPath(tid_, "fd", fd_).get(), AT_STATX_DONT_SYNC,
                           STATX_BASIC_STATS, &status_);
  // FUSE shows a mount to its owner alone, and not even to root.
  private_mount_ = result != 0 && errno == EACCES;
}

bool Descriptor::IsEndless() const {
  constexpr std::array kMinors = {5U, 7U, 8U, 9U};  // zero, full, random and urandom.
  return is_character_device() && status_.stx_rdev_major == MEM_MAJOR &&
         std::ranges::count(kMinors, status_.stx_rdev_minor) > 0;
}

bool Descriptor::IsStoredFile() const {
  constexpr std::uint64_t kSizeOfAnAttribute = 4096;
  return private_mount_ || (S_ISREG(status_.stx_mode) &&
                            (status_.stx_blocks > 0 || status_.stx_size > kSizeOfAnAttribute));
}

bool Descriptor::HasDataAt(std::int64_t offset) const {
  return private_mount_ || std::cmp_less(offset < 0 ? Info("pos", 10) : offset, status_.stx_size);
}

bool Descriptor::HasReachedSizeLimit() const {
  rlimit limit{};
  return prlimit(tid_, RLIMIT_FSIZE, nullptr, &limit) == 0 && S_ISREG(status_.stx_mode) &&
         status_.stx_size >= limit.rlim_cur;
}

std::array<char, 32> Descriptor::Protocol() const {
  std::array<char, 32> protocol{};
  getxattr(ProcPath(tid_, "fd", fd_).get(), "system.sockprotoname", protocol.data(),
           protocol.size() - 1);
  return protocol;
}

bool Descriptor::IsLocalSocket() const {
  return std::string_view{Protocol().data()}.starts_with("UNIX");
}

bool Descriptor::IsByteStream() const {
  const std::array protocol = Protocol();
  const std::string_view name = protocol.data();
  // Before Linux 5.15, all kinds of Unix socket have this name.
  if (name == "UNIX") return IsListedAsUnixStream(tid_, status_.stx_ino);
  return name == "UNIX-STREAM" || name.starts_with("TCP") || name.starts_with("MPTCP");
}

bool Descriptor::IsNonBlocking() const { return (Info("flags", 8) & O_NONBLOCK) != 0; }

bool Descriptor::IsSameFile(const Descriptor& other) const {
  const auto id = [](const struct statx& file) {
    return std::tuple{file.stx_dev_major, file.stx_dev_minor, file.stx_ino};
  };
  return status_.stx_ino != 0 && id(status_) == id(other.status_);
}

// To open a serial line again would raise its DTR and RTS, so this borrows the thread's own file.
std::optional<termios> Descriptor::TerminalModes() const {
  constexpr std::array<unsigned, 4> kMajors = {UNIX98_PTY_SLAVE_MAJOR, TTY_MAJOR, 166, 188};
  const bool dev_tty = status_.stx_rdev_major == TTYAUX_MAJOR && status_.stx_rdev_minor == 0;
  if (!is_character_device() ||
      (!dev_tty && std::ranges::count(kMajors, status_.stx_rdev_major) == 0) || IsNonBlocking()) {
    return std::nullopt;
  }
  const pid_t pid = ReadTraceeStatus(tid_).tgid;
  const UniqueFd process{static_cast<int>(syscall(SYS_pidfd_open, pid, 0))};
  const UniqueFd terminal{static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), fd_, 0))};
  termios modes{};
  return tcgetattr(terminal.get(), &modes) == 0 ? std::optional{modes} : std::nullopt;
}

std::int64_t Descriptor::Info(const char* field, int base) const {
  const ProcText info({tid_, "fdinfo", fd_});
  return ParseInteger<std::int64_t>(StatusField(info.get(), field), base).value_or(0);
}

}  // namespace stackpoll
