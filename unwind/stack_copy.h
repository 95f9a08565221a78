#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "base/address.h"
#include "process/arch/arch.h"
#include "process/memory/address_space.h"

namespace stackpoll {

class SeizedThread;

// Frames further than this from the stack pointer are not copied, and the stack is cut.
inline constexpr std::size_t kMaxStackBytes = 8 << 20;
// Only this much is copied of a stack whose end is unknown, until it has proved to be deeper. A
// coroutine's is often part of a large heap, all of which would be copied while the thread is
// stopped.
inline constexpr std::size_t kUsualStackBytes = 256 << 10;

// What the unwinder found missing from one thread's copies, so that later captures include it.
struct CaptureHints {
  std::atomic<bool> deep = false;             // The stack goes on past kUsualStackBytes.
  std::atomic<bool> too_many_frames = false;  // So there is no point in copying all of it.
  std::atomic<bool> beyond_perf = false;  // It goes on past what the kernel copies, or elsewhere.
  std::atomic<std::uint64_t> frame_pointer_at = 0;  // Blocked at this pc, it needed that register.
  std::atomic<std::uint64_t> other_stack = 0;       // It has switched from a stack at this address.
  std::atomic<bool> runs_python = false;            // The kernel copies no Python frames.
  std::atomic<bool> python_under_native = false;    // Other code than the interpreter calls Python.
  std::optional<double> recent_short_copies;        // For the unwinder alone: a decaying count.
};

struct StackRegion {
  RuntimeAddress base{};
  std::vector<std::byte> bytes;
  bool at_limit = false;  // There was more to copy.

  std::optional<std::uint64_t> WordAt(RuntimeAddress address) const;
  RuntimeAddress end() const { return RuntimeAddress{Raw(base) + bytes.size()}; }

  // Whether `later` has each of its pointers to code in the kComparedBytes from `from` on. Only
  // those count, since other threads may write to the variables of one that waits.
  static constexpr std::size_t kComparedBytes = 1024;
  bool HasSameCallers(const StackRegion& later, RuntimeAddress from, const MemoryMap& map) const;
};

struct PythonCopy {
  const Module* interpreter = nullptr;
  python::Frames frames;
  python::Doing doing;
};

// All that is needed to unwind a thread after it has run on.
struct StackCopy {
  Registers registers;
  Time copied_at = Clock::now();
  bool in_system_call = false;  // If so, pc is just past the instruction that made the call.
  bool by_kernel = false;
  bool in_kernel = false;  // With `by_kernel`: the thread was running the kernel's code.
  StackRegion top;
  StackRegion interrupted;          // Under a signal handler that runs on an alternate stack.
  std::vector<StackRegion> others;  // It may have switched from one of these.
  std::shared_ptr<CaptureHints> hints;
  std::optional<PythonCopy> python;  // Unless there is no Python on the stack, or it is unread.

  // Up to the end of a region; empty if none has a whole word there.
  std::span<const std::byte> BytesAt(RuntimeAddress address) const;
  std::optional<std::uint64_t> WordAt(RuntimeAddress address) const;
  // If the thread was finishing an interrupted call in our stub, makes this a copy from inside that
  // call.
  void LeaveStub();
  std::size_t size() const;
};

// Copies from the stack pointer to the end of its mapping. The thread must not run meanwhile.
// Without `hints`, that is up to kMaxStackBytes at once, and no Python frames.
StackCopy CopyStack(pid_t tid, const Registers& registers, const MemoryMap& map,
                    std::shared_ptr<CaptureHints> hints = nullptr);
StackCopy CopyBlockedStack(pid_t tid, const SyscallState& state, const MemoryMap& map,
                           std::shared_ptr<CaptureHints> hints = nullptr);
StackCopy CopyStoppedStack(const SeizedThread& thread, const MemoryMap& map,
                           std::shared_ptr<CaptureHints> hints = nullptr);

}  // namespace stackpoll
