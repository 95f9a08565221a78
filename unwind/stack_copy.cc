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

// The frame pointer still points into the stack that the thread has switched from. Only unwinding
// tells whether it is in its register or has been saved, so this copies from each word that looks
// like one.
void CopyOtherStacks(pid_t tid, const MemoryMap& map, std::uint64_t near, StackCopy& copy) {
  constexpr std::uint64_t kNear = std::uint64_t{4} << 30U;
  constexpr std::size_t kSearchedBytes = 32 << 10;
  constexpr std::size_t kMostTried = 32;
  constexpr std::size_t kMostStacks = 3;
  std::vector<std::uint64_t> tried;
  const auto try_frame = [&](std::uint64_t frame) {
    if (frame - near + kNear > 2 * kNear || frame % sizeof frame != 0 ||
        copy.WordAt(RuntimeAddress{frame}) || std::ranges::count(tried, frame) > 0) {
      return;
    }
    tried.push_back(frame);
    const RuntimeAddress slot{frame + kReturnAddressAboveFramePointer};
    if (map.FindCode(ReadValue<RuntimeAddress>(tid, slot).value_or(slot)) == nullptr) return;
    StackRegion& region =
        copy.others.emplace_back(StackRegion{RuntimeAddress{frame - kRedZoneBytes}});
    region.bytes.resize(copy.hints->deep ? kUsualStackBytes : kSearchedBytes);
    const std::size_t copied = ReadMemory(tid, region.base, region.bytes);
    region.at_limit = copied == region.bytes.size();
    region.bytes.resize(copied);
  };
  try_frame(copy.registers.values[Registers::kFramePointer].value_or(1));
  const std::uint64_t sp = copy.registers.sp();
  for (std::uint64_t at = sp;
       at - sp < kSearchedBytes && tried.size() < kMostTried && copy.others.size() < kMostStacks;
       at += sizeof at) {
    const std::optional<std::uint64_t> word = copy.top.WordAt(RuntimeAddress{at});
    if (!word) break;
    try_frame(*word);
  }
}

}  // namespace

bool StackRegion::HasSameCallers(const StackRegion& later, RuntimeAddress from,
                                 const MemoryMap& map) const {
  for (std::size_t offset = 0; offset < kComparedBytes; offset += sizeof(std::uint64_t)) {
    const RuntimeAddress slot{Raw(from) + offset};
    const std::optional<std::uint64_t> word = WordAt(slot);
    if (word && word != later.WordAt(slot) && map.FindCode(RuntimeAddress{*word}) != nullptr)
      return false;
  }
  return true;
}

std::optional<std::uint64_t> StackRegion::WordAt(RuntimeAddress address) const {
  std::uint64_t word = 0;
  const std::uint64_t offset = Raw(address) - Raw(base);
  if (offset > bytes.size() || bytes.size() - offset < sizeof word) return std::nullopt;
  std::memcpy(&word, bytes.data() + offset, sizeof word);
  return word;
}

// Where regions overlap, they were read from the same memory.
std::span<const std::byte> StackCopy::BytesAt(RuntimeAddress address) const {
  const auto holds = [&](const StackRegion& region) { return region.WordAt(address).has_value(); };
  const auto other = std::ranges::find_if(others, holds);
  const StackRegion& region = other != others.end() ? *other : (holds(top) ? top : interrupted);
  if (!holds(region)) return {};
  return std::span{region.bytes}.subspan(Raw(address) - Raw(region.base));
}

std::optional<std::uint64_t> StackCopy::WordAt(RuntimeAddress address) const {
  if (const std::optional<std::uint64_t> word = top.WordAt(address)) return word;
  const std::span<const std::byte> bytes = BytesAt(address);
  return bytes.empty() ? std::nullopt : std::optional{ByteReader(bytes).Take<std::uint64_t>()};
}

std::size_t StackCopy::size() const {
  std::size_t sum = top.bytes.size() + interrupted.bytes.size();
  for (const StackRegion& region : others) sum += region.bytes.size();
  return sum;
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
  if (!copy.hints) return copy;
  if (const std::uint64_t near = copy.hints->other_stack) CopyOtherStacks(tid, map, near, copy);
  CopyPythonFrames(tid, map, copy);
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
