// The rest of a system call that a stop has cut short, as further calls for its thread to make.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <span>

#include "process/procfs.h"

namespace stackpoll {

// One of those calls. The stub reads it by offset.
struct RemainderStep {
  // For `count_at`.
  static constexpr std::uint64_t kNowhere = 0;
  static constexpr std::uint64_t kCallsResult = 1;

  std::int64_t number = 0;
  std::array<std::uint64_t, 6> arguments{};
  // Where the 32 bits of `base` plus its result go. The remainder ends if it fails, or returns
  // other than `expected`. One that counts nowhere may return anything.
  std::uint64_t count_at = kNowhere;
  std::uint64_t base = 0;
  std::uint64_t expected = 0;
};

// The steps, and the data that they point to, which is laid out downwards from `top`.
class Remainder {
 public:
  explicit Remainder(std::uint64_t top) : top_(top / kWord * kWord) {}

  // Returns the address that the values will have in the target.
  template <typename T>
  std::uint64_t Place(std::span<T> values) {
    used_ += (values.size_bytes() + kWord - 1) / kWord * kWord;
    std::memcpy(&bytes_.at(bytes_.size() - used_), values.data(), values.size_bytes());
    return bottom();
  }
  template <typename T>
  std::uint64_t PlaceOne(const T& value) {
    return Place(std::span{&value, 1});
  }

  void Add(const RemainderStep& step) { steps_.at(step_count_++) = step; }

  std::span<RemainderStep> steps() { return std::span{steps_}.first(step_count_); }
  bool empty() const { return step_count_ == 0; }
  std::uint64_t bottom() const { return top_ - used_; }
  std::span<const std::byte> bytes() const { return std::span{bytes_}.last(used_); }

  // It may end early by a timeout of its own, which each repeat would restart.
  bool may_time_out = false;
  // It needs the thread to have no tracer.
  bool untraced = false;

 private:
  static constexpr std::size_t kWord = 8;

  std::uint64_t top_;
  std::array<std::byte, 1024> bytes_{};
  std::size_t used_ = 0;
  std::array<RemainderStep, 4> steps_{};
  std::size_t step_count_ = 0;
};

// What is left to do of a call that has returned `result` to a thread in a stop of ours. Empty if
// the call is complete, or would have returned short anyway. Allocates nothing.
Remainder PlanRemainder(pid_t tid, const SyscallState& call, std::int64_t result);

}  // namespace stackpoll
