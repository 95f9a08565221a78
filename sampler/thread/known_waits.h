#pragma once

#include <deque>
#include <memory>

#include "unwind/stack_copy.h"

namespace stackpoll {

// The latest stack from each place at which one thread has lately been found blocked.
class KnownWaits {
 public:
  void Add(std::shared_ptr<const StackCopy> stack, const MemoryMap& map);
  bool HasAt(std::uint64_t pc) const;

  // What to take for a copy during which the thread woke. Null if it has never blocked there.
  std::shared_ptr<const StackCopy> StandInFor(const StackCopy& spoilt, const MemoryMap& map);

 private:
  std::deque<std::shared_ptr<const StackCopy>> stacks_;  // The latest first.
  std::shared_ptr<const StackCopy> last_recognised_;
};

}  // namespace stackpoll
