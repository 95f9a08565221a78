// The table of CUDA entry points.
#pragma once

#include <string_view>

namespace stackpoll {

enum class CudaCall {
  kNone,
  kWait,    // Returns only when the GPU has done something: synchronize, blocking copy, free.
  kSubmit,  // Queues work, and waits only when it has to: launches, asynchronous copies.
  kQuery,   // Asks whether the GPU has done something, and returns at once.
  kOther,
};

// What a query returns until then, in the runtime and in the driver.
inline constexpr int kCudaNotReady = 600;

// `function` is a demangled name; `module` the path of the file that it is in.
CudaCall ClassifyCudaCall(std::string_view function, std::string_view module, bool has_lines);

// Whether a file name or path is that of the CUDA driver; of our agent; of CUPTI or its helpers.
bool IsCudaDriver(std::string_view module);
bool IsAgent(std::string_view module);
bool IsCupti(std::string_view module);

}  // namespace stackpoll
