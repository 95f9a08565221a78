// Decides when a thread can be borrowed to call dlopen, and when it can be held.
#pragma once

#include <map>

#include "gpu/inject/arch.h"
#include "symbolize/symbol_table.h"
#include "unwind/unwinder.h"

namespace stackpoll {

// Whether a thread can be taken out of this system call and make it again afterwards, or the call
// ends within a second.
//
// A signal that comes meanwhile is handled, but does not end the repeated call. So a long wait that
// a program may count on a signal to end is accepted only in the driver's own threads.
bool CanRepeatCall(pid_t tid, const SyscallState& call, bool driver_thread);

// Of those, the ones whose timeout would start over.
bool HasRelativeTimeout(const SyscallState& call);

// dlopen takes the locks of the loader and the allocator, and runs much of libc. Internal functions
// of a stripped libc have no names, so this does not look for what is unsafe: it accepts a stack
// only if it is whole, and libc appears in it just to start the thread or in a plain wait.
class SafePoints {
 public:
  bool IsSafe(const CallStack& stack);

  // Whether the thread may be about to queue GPU work, or hold a lock that CUPTI needs to start.
  bool IsAwkwardToHold(const CallStack& stack);

  SymbolTable& SymbolsOf(const Module& module);

 private:
  std::string_view SymbolAt(const CodeLocation& frame);

  std::map<const Module*, SymbolTable> symbols_;
};

}  // namespace stackpoll
