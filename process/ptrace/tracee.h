// A thread's memory and /proc files, for the repair of its system calls. A tracer whose other
// threads have been killed must still make those repairs, so nothing here allocates or locks.
#pragma once

#include <fmt/format.h>
#include <sys/types.h>

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "process/proc_status.h"

namespace stackpoll {

// These two need the thread to be in a stop of ours, and `bytes` to be whole words. Unlike
// process_vm_writev, the second lets the main stack grow, and gives the process its own copy of a
// page of code.
bool PeekMemory(pid_t tid, std::uint64_t address, std::span<std::byte> bytes);
bool PokeMemory(pid_t tid, std::uint64_t address, std::span<const std::byte> bytes);

// All zeros if it cannot be read.
template <typename T>
T Peek(pid_t tid, std::uint64_t address) {
  T value{};
  return PeekMemory(tid, address, std::as_writable_bytes(std::span{&value, 1})) ? value : T{};
}

// /proc/TID/NAME, or /proc/TID/NAME/FD.
class ProcPath {
 public:
  ProcPath(pid_t tid, std::string_view name) { Format("/proc/{}/{}", tid, name); }
  ProcPath(pid_t tid, std::string_view name, int fd) { Format("/proc/{}/{}/{}", tid, name, fd); }
  const char* get() const { return text_.data(); }

 private:
  template <typename... Arguments>
  void Format(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    fmt::format_to_n(text_.data(), text_.size() - 1, format, std::forward<Arguments>(arguments)...);
  }

  std::array<char, 64> text_{};
};

// The start of a file; empty if it cannot be read.
class ProcText {
 public:
  explicit ProcText(const ProcPath& path);
  std::string_view get() const { return {text_.data(), size_}; }

 private:
  std::array<char, 8192> text_;
  std::size_t size_ = 0;
};

// As ReadProcStatus(), without allocating.
ProcStatus ReadTraceeStatus(pid_t tid);

// One of the values that the kernel gave the program at its start, as getauxval(3) has them.
std::uint64_t AuxiliaryValue(const ProcText& auxv, std::uint64_t type);

// Whether the thread has a seccomp filter that we lack, which may kill it for a call of our choice.
bool HasOwnSeccompFilter(pid_t tid);

// A thread that leaves a stop takes any signal that is pending for its process, though the kernel
// has woken the leader for it. Python, for one, needs the leader's sleep to end. So this waits,
// briefly, until the leader has taken such signals.
void LeaveSignalsToLeader(pid_t pid, pid_t tid);

// The signals that are about to reach a thread, besides `arriving` (0 for none), which it has
// stopped with. Those that it ignores are queued only because it is traced.
struct DueSignals {
  static DueSignals Of(pid_t tid, int arriving);

  bool real = false;
  bool ignored = false;
};

}  // namespace stackpoll
