#pragma once

#include <deque>
#include <optional>

#include "sampler/sample.h"

namespace stackpoll {

// One thread's recent stacks in one state, for the instants that have that state but no stack of
// their own. Using a stack twice would make two samples one, so each is kept until it is needed.
class StackStock {
 public:
  void Put(const RawStack& stack) {
    NoteUsed(stack);
    uses_ = 0;
    unused_.push_back(latest_);
    if (unused_.size() > kMostUnused) unused_.pop_front();
  }

  // For a stack that has served its own instant.
  void NoteUsed(const RawStack& stack) {
    latest_ = stack;
    latest_.skidded_to = stack.python ? Clock::now() : stack.copy->copied_at;
    uses_ = 1;
  }

  // For one that may not be of this state. It is better than none.
  void NoteDoubtful(const RawStack& stack) {
    if (latest_.copy || !stack.copy) return;
    doubtful_ = stack;
    doubtful_.skidded_to = stack.copy->copied_at;
  }

  // The latest.
  std::optional<RawStack> TakeUnused() {
    if (unused_.empty()) return std::nullopt;
    RawStack stack = std::move(unused_.back());
    unused_.pop_back();
    ++uses_;
    return stack;
  }

  // The same, or else the latest again. Chance alone calls for a second use now and then.
  RawStack Take() {
    if (std::optional<RawStack> unused = TakeUnused()) return *unused;
    RawStack stack = latest_.copy ? latest_ : Guess();
    if (++uses_ > 2 && stack.doubt == Doubt::kNone) stack.doubt = Doubt::kReused;
    return stack;
  }

  RawStack Guess() const {
    RawStack stack = latest_.copy ? latest_ : doubtful_;
    stack.doubt = Doubt::kGuessed;
    return stack;
  }

  bool has_any() const { return !!latest_.copy; }
  std::size_t unused() const { return unused_.size(); }

 private:
  static constexpr std::size_t kMostUnused = 12;

  std::deque<RawStack> unused_;
  RawStack latest_;
  RawStack doubtful_;
  int uses_ = 0;
};

}  // namespace stackpoll
