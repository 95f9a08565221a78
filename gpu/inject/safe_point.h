// Decides when a thread can be borrowed to call dlopen, and when it can be held.
#pragma once

#include <map>

#include "symbolize/symbol_table.h"
#include "unwind/unwinder.h"

namespace stackpoll {

// dlopen takes the locks of the loader and the allocator, and runs much of libc. Internal functions
// of a stripped libc have no names, so this does not look for what is unsafe: it accepts a stack
// only if it is whole, and libc appears in it just to start the thread or in a plain wait.
class SafePoints {
 public:
  bool IsSafe(const CallStack& stack);

  // Whether the thread may be about to queue GPU work, or hold a lock that CUPTI needs to start.
  bool IsUnsafeToHold(const CallStack& stack);

  SymbolTable& SymbolsOf(const Module& module);

 private:
  std::string_view SymbolAt(const CodeLocation& frame);

  std::map<const Module*, SymbolTable> symbols_;
};

}  // namespace stackpoll
