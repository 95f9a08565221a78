#include "sampler/transfer_guard.h"

#include <algorithm>
#include <array>

#include "sampler/system_calls.h"

namespace stackpoll {
namespace {

// Holds the frame of libc's wrapper, and so the address that it returns to.
using TopWords = std::array<std::uint64_t, 12>;

// A transfer that has not waited for this long is unlikely to, and only then does a stop end it.
constexpr Duration kLongestRun = std::chrono::milliseconds(5);

// A thread that goes on making transfers is found in one again and again.
constexpr Duration kLongestPresumption = std::chrono::milliseconds(500);

}  // namespace

void TransferGuard::Note(const SyscallState& call, bool returned,
                         std::shared_ptr<const StackCopy> stack, const MemoryMap& map) {
  stack_ = std::move(stack);
  noted_at_ = Clock::now();
  counts_in_call_ = !returned && IsCountedInIo(call.number) ? ReadCallCounts() : std::nullopt;
  return_addresses_.clear();
  for (std::size_t i = 0; i < std::tuple_size_v<TopWords>; ++i) {
    const RuntimeAddress slot{stack_->registers.sp() + i * sizeof(std::uint64_t)};
    const std::uint64_t word = stack_->WordAt(slot).value_or(0);
    if (map.FindCode(RuntimeAddress{word}) != nullptr) return_addresses_.emplace_back(i, word);
  }
}

// A frame that outlasts its call is no sign of anything.
void TransferGuard::NoteElsewhere(std::uint64_t sp) {
  if (return_addresses_.empty() || sp <= stack_->registers.sp() || !FrameIsIntact()) return;
  return_addresses_.clear();
}

TransferGuard::Verdict TransferGuard::Judge(std::uint64_t runs) {
  if (return_addresses_.empty()) return Verdict::kOutside;
  const Time now = Clock::now();
  if (std::exchange(runs_, runs) != runs) runs_since_ = now;
  if (!FrameIsIntact()) return Verdict::kOutside;
  if (counts_in_call_ && counts_in_call_ == ReadCallCounts()) return Verdict::kInside;
  counts_in_call_.reset();
  const bool likely = now - runs_since_ <= kLongestRun && now - noted_at_ <= kLongestPresumption;
  return likely ? Verdict::kPresumablyInside : Verdict::kOutside;
}

std::optional<TransferGuard::CallCounts> TransferGuard::ReadCallCounts() const {
  const std::string io = process_.ReadThreadFile(tid_, "io");
  if (io.empty()) return std::nullopt;
  return CallCounts{StatusNumber(io, "syscr"), StatusNumber(io, "syscw")};
}

bool TransferGuard::FrameIsIntact() const {
  const auto words = ReadValue<TopWords>(tid_, RuntimeAddress{stack_->registers.sp()});
  return words && std::ranges::all_of(return_addresses_, [&](const auto& slot) {
           return (*words)[slot.first] == slot.second;
         });
}

}  // namespace stackpoll
