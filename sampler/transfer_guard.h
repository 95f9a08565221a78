#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "sampler/process.h"
#include "sampler/stack_copy.h"

namespace stackpoll {

// Keeps stops out of one thread's large transfers, which they would make return short. Such a call
// runs in the kernel between its waits, and /proc then says no more than "running".
class TransferGuard {
 public:
  enum class Verdict {
    kOutside,
    kInside,
    kPresumablyInside,  // Or in code after it that has not made a call yet.
  };

  TransferGuard(const Process& process, pid_t tid) : process_(process), tid_(tid) {}

  // Call when the thread has been found in a transfer. `returned` if that call is over.
  void Note(const SyscallState& call, bool returned, std::shared_ptr<const StackCopy> stack,
            const MemoryMap& map);

  // Call when it has been found anywhere else, and cannot move.
  void NoteElsewhere(std::uint64_t sp);

  // For a thread that is running, and has been put on a core `runs` times.
  Verdict Judge(std::uint64_t runs);

  // That of the latest transfer; null if the thread was never seen in one.
  const std::shared_ptr<const StackCopy>& stack() const { return stack_; }

 private:
  using CallCounts = std::pair<std::int64_t, std::int64_t>;  // Reads and writes.

  std::optional<CallCounts> ReadCallCounts() const;
  bool FrameIsIntact() const;

  const Process& process_;
  pid_t tid_;
  std::shared_ptr<const StackCopy> stack_;
  std::vector<std::pair<std::size_t, std::uint64_t>> return_addresses_;  // By word above sp.
  std::optional<CallCounts> counts_in_call_;
  Time noted_at_;
  std::uint64_t runs_ = 0;
  Time runs_since_;
};

}  // namespace stackpoll
