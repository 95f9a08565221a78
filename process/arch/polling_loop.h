// Recognises `while (Query() == kBusy) Pause();` in machine code. Samples cannot tell such a loop,
// if it is short, from a single query among other work, and never see the query if the pause is
// long.
#pragma once

#include <cstdint>
#include <functional>

#include "process/memory/module.h"

namespace stackpoll {

enum class Callee {
  kQuery,
  kPause,    // Sleeps or yields.
  kTrivial,  // Reads a clock or an error code.
  kWork,
};

struct PollingLoop {
  std::int64_t busy_result;  // What the query returns until it returns 0.
  std::function<Callee(ElfAddress)> identify;

  // Whether the call that ends at `return_address`, a query or a pause, is repeated for as long as
  // a query says "busy", with no work in between.
  bool Holds(const FunctionCode& function, ElfAddress return_address, Callee callee) const;
};

}  // namespace stackpoll
