#pragma once

#include <memory>
#include <vector>

#include "base/address.h"
#include "sampler/address_space.h"
#include "sampler/stack_copy.h"

namespace stackpoll {

inline constexpr std::size_t kMaxFrames = 4096;

// A place in the target's code. For every frame but an interrupted one, `address` has been stepped
// back from the return address into its call, so that it belongs to the call's line.
struct CodeLocation {
  const Module* module = nullptr;  // Null for generated code, and `address` is then a runtime one.
  ElfAddress address{};

  bool operator==(const CodeLocation&) const = default;
};

struct CallStack {
  std::vector<CodeLocation> frames;  // Innermost first.
  bool complete = false;             // Whether the last frame is the thread's first.
  bool in_signal_handler = false;
};

// Unwinds stack copies with libunwind, by DWARF call frame information alone: where there is none
// the stack ends, incomplete, rather than going on by a guess. Use from one thread.
class Unwinder {
 public:
  explicit Unwinder(AddressSpace& space);
  ~Unwinder();

  CallStack Unwind(const StackCopy& copy);

 private:
  class Walk;
  struct State;

  AddressSpace& space_;
  std::unique_ptr<State> state_;
};

}  // namespace stackpoll
