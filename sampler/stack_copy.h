#pragma once

#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <vector>

#include "base/address.h"
#include "sampler/address_space.h"
#include "sampler/arch.h"

namespace stackpoll {

// Frames further than this from the stack pointer are not copied, and the stack is incomplete.
inline constexpr std::size_t kMaxStackBytes = 1 << 20;

// All that is needed to unwind a thread after it has run on.
struct StackCopy {
  Registers registers;
  Time copied_at = Clock::now();
  bool in_system_call = false;  // If so, pc is just past the instruction that made the call.
  RuntimeAddress base{};
  std::vector<std::byte> bytes;

  std::optional<std::uint64_t> WordAt(RuntimeAddress address) const;
};

// Copies from the stack pointer to the end of its mapping.
StackCopy CopyStack(pid_t tid, const Registers& registers, const MemoryMap& map);
StackCopy CopyBlockedStack(pid_t tid, const SyscallState& state, const MemoryMap& map);

}  // namespace stackpoll
