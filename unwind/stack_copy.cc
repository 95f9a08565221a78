#include "unwind/stack_copy.h"

#include <algorithm>
#include <cstring>

#include "base/byte_reader.h"
#include "process/process.h"
#include "process/ptrace/remainder_stub.h"
#include "process/ptrace/seized_thread.h"
#include "unwind/python_frames.h"

namespace stackpoll {
namespace {

StackRegion CopyRegion(pid_t tid, std::uint64_t sp, const MemoryMap& map,
                       const CaptureHints* hints) {
  // The map may predate the stack, so an unknown one is read up to the first gap instead.
  const Mapping* mapping = map.FindStack(RuntimeAddress{sp});
  const std::uint64_t there = mapping != nullptr ? Raw(mapping->end) - sp : UINT64_MAX;
  const bool deep = hints == nullptr || hints->deep ||
                    (mapping != nullptr && map.IsWholeStack(*mapping) && !hints->too_many_frames);
  const std::uint64_t above_sp = std::min(there, deep ? kMaxStackBytes : kUsualStackBytes);

  thread_local std::vector<std::byte> scratch;
  if (scratch.size() < above_sp + kRedZoneBytes) scratch.resize(above_sp + kRedZoneBytes);
  StackRegion region;
  // The red zone of a stack that has just reached a new page may not be mapped yet.
  for (const std::uint64_t below_sp : {kRedZoneBytes, std::uint64_t{0}}) {
    region.base = RuntimeAddress{sp - below_sp};
    const auto room = std::span{scratch}.first(below_sp + above_sp);
    const auto copied = room.first(ReadMemory(tid, region.base, room));
    region.bytes.assign(copied.begin(), copied.end());
    region.at_limit = copied.size() == room.size() && above_sp < there;
    if (!copied.empty()) break;
  }
  return region;
}

}  // namespace

std::optional<std::uint64_t> StackRegion::WordAt(RuntimeAddress address) const {
  std::uint64_t word = 0;
  const std::uint64_t offset = Raw(address) - Raw(base);
  if (offset > bytes.size() || bytes.size() - offset < sizeof word) return std::nullopt;
  std::memcpy(&word, bytes.data() + offset, sizeof word);
  return word;
}

std::optional<std::uint64_t> StackCopy::WordAt(RuntimeAddress address) const {
  // Where the two overlap, they were read from the same memory.
  const std::optional<std::uint64_t> word = top.WordAt(address);
  return word ? word : interrupted.WordAt(address);
}

void StackCopy::LeaveStub() {
  in_system_call |= SeeThroughStub(registers, BytesFrom(top.bytes, registers.sp() - Raw(top.base)));
}

StackCopy CopyStack(pid_t tid, const Registers& registers, const MemoryMap& map,
                    std::shared_ptr<CaptureHints> hints) {
  StackCopy copy{.registers = registers,
                 .top = CopyRegion(tid, registers.sp(), map, hints.get()),
                 .hints = std::move(hints)};
  if (const auto sp = InterruptedStackPointer(copy.top.bytes, Raw(copy.top.base), registers.sp())) {
    copy.interrupted = CopyRegion(tid, *sp, map, copy.hints.get());
  }
  copy.LeaveStub();
  if (copy.hints) CopyPythonFrames(tid, map, copy);
  return copy;
}

StackCopy CopyBlockedStack(pid_t tid, const SyscallState& state, const MemoryMap& map,
                           std::shared_ptr<CaptureHints> hints) {
  StackCopy copy = CopyStack(tid, Registers::FromProc(state), map, std::move(hints));
  copy.in_system_call = state.number >= 0;
  return copy;
}

StackCopy CopyStoppedStack(const SeizedThread& thread, const MemoryMap& map,
                           std::shared_ptr<CaptureHints> hints) {
  return CopyStack(thread.tid(), Registers::FromPtrace(thread.registers()), map, std::move(hints));
}

}  // namespace stackpoll
