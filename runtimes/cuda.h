// CUDA's entry points and files, with those of NCCL and of our agent.
#pragma once

#include <string_view>

namespace stackpoll {

inline constexpr const char* kAgentThreadName = "stackpoll-agent";

// What the host takes to launch a kernel, if the queue has room.
inline constexpr double kSecondsPerLaunch = 3.5e-6;

enum class CudaCall {
  kNone,
  kWait,    // Returns only when the GPU has done something: synchronize, blocking copy, free.
  kSubmit,  // Queues work, and waits only when it has to: launches, asynchronous copies.
  kQuery,   // Asks whether the GPU has done something, and returns at once.
  kOther,
};

// What a query returns while the work is unfinished, in the runtime and in the driver.
inline constexpr int kCudaNotReady = 600;

// `function` is a demangled name; `module` the path of the file that it is in.
CudaCall ClassifyCudaCall(std::string_view function, std::string_view module, bool has_lines);

// For a function that is known to be CUDA's.
bool IsCudaQuery(std::string_view function);
bool IsKernelLaunch(std::string_view function);
bool IsCudaCopy(std::string_view function);
bool IsCudaAllocation(std::string_view function);  // Or its release.
bool ReadsCudaError(std::string_view function);

// What nvcc and the static runtime put into the user's own file.
bool IsCudaGlue(std::string_view function);
// Whether the function is called by the host function that nvcc names after a kernel.
bool IsDeviceStub(std::string_view function);
// Whether a source file or a module is the toolkit's.
bool IsCudaToolkitPath(std::string_view path);

// Whether the kernel's name is like those of PyTorch, Triton, XLA, cuBLAS, cuDNN or NCCL.
bool IsLibraryKernel(std::string_view kernel);

// Whether the kernel is one of cuBLAS's or cuDNN's matrix products or convolutions in fp32 that use
// no tensor cores, on a GPU that has them.
bool IsPlainFp32Product(std::string_view kernel);

// Whether the kernel is NCCL's.
bool IsCommunication(std::string_view kernel);

// Each takes a file's name or path.
bool IsCudaDriver(std::string_view module);
bool IsGpuDriver(std::string_view module);  // NVIDIA's, for any API.
bool IsCudaRuntime(std::string_view module);
bool IsCommunicationLibrary(std::string_view module);
bool IsAgent(std::string_view module);
bool IsCuptiItself(std::string_view module);
bool IsCupti(std::string_view module);  // Or one of the libraries that it loads.

}  // namespace stackpoll
