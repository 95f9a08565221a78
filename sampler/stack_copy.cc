#include "sampler/stack_copy.h"

#include <algorithm>
#include <cstring>

#include "sampler/process.h"

namespace stackpoll {

std::optional<std::uint64_t> StackCopy::WordAt(RuntimeAddress address) const {
  std::uint64_t word = 0;
  const std::uint64_t offset = Raw(address) - Raw(base);
  if (offset > bytes.size() || bytes.size() - offset < sizeof word) return std::nullopt;
  std::memcpy(&word, bytes.data() + offset, sizeof word);
  return word;
}

StackCopy CopyStack(pid_t tid, const Registers& registers, const MemoryMap& map) {
  // The map may predate the stack, so an unknown one is read up to the first gap instead.
  const Mapping* mapping = map.Find(RuntimeAddress{registers.sp()});
  const std::uint64_t above_sp = mapping != nullptr
                                     ? std::min(Raw(mapping->end) - registers.sp(), kMaxStackBytes)
                                     : kMaxStackBytes;
  thread_local std::vector<std::byte> scratch(kMaxStackBytes + kRedZoneBytes);

  StackCopy copy{.registers = registers};
  // The red zone of a stack that has just reached a new page may not be mapped yet.
  for (const std::uint64_t below_sp : {kRedZoneBytes, std::uint64_t{0}}) {
    copy.base = RuntimeAddress{registers.sp() - below_sp};
    const auto room = std::span{scratch}.first(below_sp + above_sp);
    const auto copied = room.first(ReadMemory(tid, copy.base, room));
    copy.bytes.assign(copied.begin(), copied.end());
    if (!copied.empty()) break;
  }
  return copy;
}

StackCopy CopyBlockedStack(pid_t tid, const SyscallState& state, const MemoryMap& map) {
  StackCopy copy = CopyStack(tid, Registers::FromSpAndPc(state.sp, state.pc), map);
  copy.in_system_call = state.number >= 0;
  return copy;
}

}  // namespace stackpoll
