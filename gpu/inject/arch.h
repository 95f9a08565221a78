// Everything that the loader knows about the processor. arch_x86_64.cc implements it.
#pragma once

#include <sys/user.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/address.h"
#include "process/procfs.h"
#include "process/ptrace/seized_thread.h"

namespace stackpoll {

// All that a stopped thread must get back.
struct ThreadContext {
  user_regs_struct registers{};  // With an interrupted system call set up to be made again.
  std::uint64_t signal_mask = 0;
  std::string vector_state;

  RuntimeAddress sp() const { return RuntimeAddress{registers.rsp}; }
};

// The system call that a stop has interrupted, if any.
std::optional<SyscallState> InterruptedCallOf(const user_regs_struct& registers);

RuntimeAddress ThreadPointer(const user_regs_struct& registers);

std::optional<ThreadContext> SaveContext(const SeizedThread& thread);

// Where a thread keeps errno, from the code of glibc's __errno_location and the target's memory.
std::optional<RuntimeAddress> FindErrno(const SeizedThread& thread, RuntimeAddress errno_location);

struct RemoteCall {
  RuntimeAddress function{};
  std::array<std::uint64_t, 3> arguments{};
};

// Stack contents that make a thread run some calls and then go back to what it was doing, with no
// help from us: each call returns into the code that ends a signal handler, and finds a signal
// frame there that starts the next. The last frame holds the thread's own context. No code is
// written into the target, and nothing has changed until `registers` are set, in one step.
struct CallChain {
  RuntimeAddress address{};
  std::string bytes;
  user_regs_struct registers{};
};

// The chain ends below `top`. The calls run with all signals blocked.
CallChain BuildCallChain(const ThreadContext& context, std::span<const RemoteCall> calls,
                         RuntimeAddress signal_return, RuntimeAddress top);

}  // namespace stackpoll
