#pragma once

#include <sys/stat.h>
#include <sys/types.h>
#include <termios.h>

#include <array>
#include <cstdint>
#include <optional>

namespace stackpoll {

// What one of a thread's file descriptors is, as far as can be seen from outside. Like tracee.h,
// this allocates nothing. Nor does it ask a file system's server, which may be the stopped target.
class Descriptor {
 public:
  Descriptor(pid_t tid, std::uint64_t fd);

  bool is_pipe() const { return S_ISFIFO(status_.stx_mode); }
  bool is_socket() const { return S_ISSOCK(status_.stx_mode); }
  bool is_character_device() const { return S_ISCHR(status_.stx_mode); }

  // /dev/zero and the random devices, which always have as much as is asked for.
  bool IsEndless() const;

  // A file with stored contents, unlike those of /proc and /sys, which come a page at a time.
  bool IsStoredFile() const;
  // Whether such a file may go on at `offset`, or at its position if that is negative.
  bool HasDataAt(std::int64_t offset) const;

  // Whether a further write to such a file may raise SIGXFSZ.
  bool HasReachedSizeLimit() const;

  // A socket that keeps no boundaries between messages.
  bool IsByteStream() const;

  bool IsLocalSocket() const;

  bool IsNonBlocking() const;

  bool IsSameFile(const Descriptor& other) const;

  // Nothing unless it is a terminal that blocks, or before Linux 5.6.
  std::optional<termios> TerminalModes() const;

 private:
  std::array<char, 32> Protocol() const;
  std::int64_t Info(const char* field, int base) const;

  pid_t tid_;
  int fd_;
  struct statx status_ {};
  bool private_mount_ = false;
};

}  // namespace stackpoll
