// The table of CUDA entry points, and what a stack that holds them is doing. CUDA spins while it
// waits, so the scheduler's state says nothing; the stack does, and needs nothing in the target.
#pragma once

#include <span>
#include <string_view>

namespace stackpoll {

enum class CudaCall {
  kNone,
  kWait,    // Returns only when the GPU has done something: synchronize, blocking copy, free.
  kSubmit,  // Queues work, and waits only when it has to: launches, asynchronous copies.
  kOther,
};

// `function` is a demangled name; `module` the path of the file that it is in.
CudaCall ClassifyCudaCall(std::string_view function, std::string_view module, bool has_lines);

// Whether a file name or path is that of the CUDA driver; of our agent; of CUPTI or its helpers.
bool IsCudaDriver(std::string_view module);
bool IsAgent(std::string_view module);
bool IsCupti(std::string_view module);

// What one frame tells about its thread's state.
struct StateClue {
  CudaCall call = CudaCall::kNone;
  bool yields = false;  // It is sched_yield, or a function of the driver that calls it.
};

StateClue ClueOf(std::string_view function, std::string_view module, bool has_lines);

// One of the names in `state`. The clues are innermost first.
std::string_view StateOf(std::span<const StateClue> stack, bool blocked);

}  // namespace stackpoll
