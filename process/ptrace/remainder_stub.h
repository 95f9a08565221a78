// The few instructions with which a thread makes a Remainder's calls by itself, and then returns
// from the interrupted call with the sum. It needs no tracer for that, so we may leave or die
// meanwhile. arch/x86_64_stub.cc implements this, and allocates nothing.
#pragma once

#include <sys/user.h>

#include <optional>

#include "process/arch/arch.h"
#include "process/ptrace/remainder.h"

namespace stackpoll {

// Puts the remainder below the stack of a thread that has stopped with `registers`, and the stub
// into the unused end of a page of its code if it is not there yet. Returns the registers that send
// the thread there, until which nothing has changed for it.
std::optional<user_regs_struct> PrepareStub(pid_t tid, const user_regs_struct& registers,
                                            Remainder& remainder);

// A thread that has stopped in the stub, just before or after one of the steps.
struct StubState {
  user_regs_struct cut_call;  // As if that call had returned all that has been done so far.
  RemainderStep step;
  std::optional<std::int64_t> result;  // Of the step, if it has been made.
  bool last = false;
  bool may_time_out = false;
};

// Counts the step's result as the stub would. That may be done twice.
std::optional<StubState> ReadStub(pid_t tid, const user_regs_struct& registers);

// If a thread is in the stub, gives `registers` the place of the call that is being finished, and
// returns true. `stack` starts at its stack pointer.
bool SeeThroughStub(Registers& registers, std::span<const std::byte> stack);

}  // namespace stackpoll
