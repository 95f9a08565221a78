// All inline, since the agent uses it too.
#pragma once

#include <fcntl.h>
#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <optional>
#include <span>

#include "base/address.h"
#include "base/unique_fd.h"

namespace stackpoll {

inline ssize_t ReadDirectly(pid_t tid, void* address, std::span<std::byte> into) {
  const iovec local{into.data(), into.size()};
  const iovec remote{address, into.size()};
  return process_vm_readv(tid, &local, 1, &remote, 1, 0);
}

// The file is opened for each read: an open one still refers to the address space from before an
// exec.
inline ssize_t ReadThroughProc(pid_t tid, RuntimeAddress address, std::span<std::byte> into) {
  std::array<char, 32> path{};
  static_cast<void>(std::snprintf(path.data(), path.size(), "/proc/%d/mem", tid));
  const UniqueFd memory{open(path.data(), O_RDONLY | O_CLOEXEC)};
  if (!memory) return -1;
  return pread(memory.get(), into.data(), into.size(), static_cast<off_t>(Raw(address)));
}

// True if process_vm_readv is denied to us, as under the seccomp filter of Docker 20.10. Only
// a filter, or a kernel without the call, can make it fail on our own memory.
inline bool IsDirectReadDenied() {
  static const bool denied = [] {
    std::array<std::byte, 2> bytes{};
    return ReadDirectly(getpid(), bytes.data(), std::span{bytes}.last(1)) < 0 && errno != ESRCH;
  }();
  return denied;
}

// Copies the memory of `tid`'s process up to the first unreadable page; returns the bytes copied.
inline std::size_t ReadMemory(pid_t tid, RuntimeAddress address, std::span<std::byte> into) {
  const ssize_t count = IsDirectReadDenied()
                            ? ReadThroughProc(tid, address, into)
                            : ReadDirectly(tid, reinterpret_cast<void*>(Raw(address)), into);
  return count < 0 ? 0 : static_cast<std::size_t>(count);
}

template <typename T>
std::optional<T> ReadValue(pid_t tid, RuntimeAddress address) {
  T value{};
  const auto bytes = std::as_writable_bytes(std::span{&value, 1});
  if (ReadMemory(tid, address, bytes) != bytes.size()) return std::nullopt;
  return value;
}

}  // namespace stackpoll
