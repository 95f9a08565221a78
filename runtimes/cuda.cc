#include "runtimes/cuda.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "runtimes/runtime.h"

namespace stackpoll {
namespace {

// All names are without their "cuda" (runtime) or "cu" (driver) and without their suffixes.
constexpr auto kWaits = std::to_array<std::string_view>(
    {"DeviceSynchronize", "ThreadSynchronize", "CtxSynchronize", "StreamSynchronize",
     "EventSynchronize", "Free", "FreeHost", "FreeArray", "FreeMipmappedArray", "MemFree",
     "MemFreeHost", "ArrayDestroy", "MipmappedArrayDestroy"});

constexpr auto kGpuQueries = std::to_array<std::string_view>({"EventQuery", "StreamQuery"});

constexpr auto kSubmitFamilies = std::to_array<std::string_view>(
    {"Launch", "GraphLaunch", "Memcpy", "Memset", "MemPrefetch", "EventRecord", "StreamWait"});

// The runtime is usually linked into the program, where a user's own cudaLaunchAll() must not pass
// for it. There a name counts if it is one of the commonest, or if it is of a known family and,
// like all of the runtime, has no line information.
constexpr auto kCommonest = std::to_array<std::string_view>(
    {"Memcpy", "Memcpy2D", "Memcpy3D", "MemcpyAsync", "MemcpyDtoH", "MemcpyHtoD", "MemcpyToSymbol",
     "MemcpyFromSymbol", "Memset", "MemsetAsync", "LaunchKernel", "GraphLaunch", "Malloc",
     "MemAlloc", "EventRecord"});
constexpr auto kOtherFamilies =
    std::to_array<std::string_view>({"Array",          "ChooseDevice",  "CreateChannel",
                                     "CreateSurface",  "CreateTexture", "Ctx",
                                     "Destroy",        "Device",        "Driver",
                                     "Event",          "External",      "FreeAsync",
                                     "Func",           "GetChannel",    "GetDevice",
                                     "GetDriver",      "GetError",      "GetFunc",
                                     "GetKernel",      "GetLastError",  "GetSymbol",
                                     "GetTexture",     "Graph",         "HostAlloc",
                                     "HostGet",        "HostRegister",  "HostUnregister",
                                     "ImportExternal", "InitDevice",    "Ipc",
                                     "Library",        "Malloc",        "Mem",
                                     "Module",         "Occupancy",     "PeekAt",
                                     "Pointer",        "Profiler",      "Runtime",
                                     "SetDevice",      "SetValid",      "SignalExternal",
                                     "Stream",         "Thread",        "UserObject",
                                     "WaitExternal"});

constexpr auto kCudaModules = std::to_array<std::string_view>({"libcuda.so", "libcudart"});
constexpr auto kCudaHelpers =
    std::to_array<std::string_view>({"libnccl.so", "libcupti", "libnvperf_", STACKPOLL_AGENT_FILE});

constexpr auto kToolkitPrefixes = std::to_array<std::string_view>(
    {"/usr/local/cuda", "/usr/local/nvidia/", "/opt/cuda", "/opt/nvidia/"});
constexpr auto kToolkitParts =
    std::to_array<std::string_view>({"/include/crt/", "/include/cccl/", "/include/cuda_",
                                     "/include/thrust/", "/include/cub/", ".cudafe1."});
constexpr auto kGluePrefixes = std::to_array<std::string_view>(
    {"__cuda", "libcudart_static_", "__device_stub__", "__wrapper__device_stub_"});
constexpr auto kNcclKernels =
    std::to_array<std::string_view>({"ncclKernel", "ncclDevKernel", "ncclSym"});

// cuMemcpyDtoH_v2_ptds gives MemcpyDtoH. Anything that is not of that form gives nothing.
std::string_view Stem(std::string_view function) {
  if (function.starts_with("__cuda")) function.remove_prefix(2);
  if (!function.starts_with("cu")) return {};
  function.remove_prefix(function.starts_with("cuda") ? 4 : 2);
  if (function.empty() || std::isupper(static_cast<unsigned char>(function[0])) == 0 ||
      function.find_first_of("(<:") != std::string_view::npos) {
    return {};
  }
  const std::string_view stem = TakeUntil(function, '_');
  while (!function.empty()) {
    const std::string_view suffix = TakeUntil(function, '_');
    const bool version = suffix.starts_with('v') && ParseInteger<int>(suffix.substr(1));
    if (!version && suffix != "ptds" && suffix != "ptsz") return {};
  }
  return stem;
}

}  // namespace

// It has no `waits`: ClassifyCudaCall() tells its several kinds of call apart.
constinit const Runtime kCuda{.modules = kCudaModules, .helpers = kCudaHelpers};

CudaCall ClassifyCudaCall(std::string_view function, std::string_view module, bool has_lines) {
  const std::string_view stem = Stem(function);
  if (stem.empty()) return CudaCall::kNone;
  if (IsOneOf(stem, kWaits)) return CudaCall::kWait;
  if (IsOneOf(stem, kGpuQueries)) return CudaCall::kQuery;
  const bool submits = StartsWithAny(stem, kSubmitFamilies);
  const bool like_the_runtime =
      !has_lines && Contains(function, "cuda") && (submits || StartsWithAny(stem, kOtherFamilies));
  if (!IsCudaDriver(module) && !IsCudaRuntime(module) && !IsOneOf(stem, kCommonest) &&
      !like_the_runtime) {
    return CudaCall::kNone;
  }
  if (stem.starts_with("Memcpy") && !stem.ends_with("Async")) return CudaCall::kWait;
  return submits ? CudaCall::kSubmit : CudaCall::kOther;
}

bool IsCudaQuery(std::string_view function) { return IsOneOf(Stem(function), kGpuQueries); }

bool IsKernelLaunch(std::string_view function) { return Stem(function).starts_with("Launch"); }

bool IsCudaCopy(std::string_view function) { return Stem(function).starts_with("Memcpy"); }

bool IsCudaAllocation(std::string_view function) {
  constexpr auto kCalls = std::to_array<std::string_view>(
      {"Malloc", "MallocHost", "MallocManaged", "MallocPitch", "HostAlloc", "Free", "FreeHost",
       "MemAlloc", "MemAllocHost", "MemAllocManaged", "MemHostAlloc", "MemFree", "MemFreeHost"});
  return IsOneOf(Stem(function), kCalls);
}

bool ReadsCudaError(std::string_view function) {
  return Stem(function) == "GetLastError" || Stem(function) == "PeekAtLastError";
}

bool IsCudaGlue(std::string_view function) { return StartsWithAny(function, kGluePrefixes); }

bool IsDeviceStub(std::string_view function) { return Contains(function, "__device_stub_"); }

bool IsCudaToolkitPath(std::string_view path) {
  return StartsWithAny(path, kToolkitPrefixes) || ContainsAny(path, kToolkitParts);
}

bool IsLibraryKernel(std::string_view kernel) {
  constexpr auto kParts =
      std::to_array<std::string_view>({"at::native::", "cutlass", "cublas", "cudnn", "xmma",
                                       "nvjet", "triton_", "_fusion", "flash_"});
  return ContainsAny(kernel, kParts) || IsCommunication(kernel);
}

bool IsPlainFp32Product(std::string_view kernel) {
  constexpr auto kStarts = std::to_array<std::string_view>(
      {"volta_sgemm", "volta_scudnn", "ampere_sgemm", "ampere_scudnn"});
  return StartsWithAny(kernel, kStarts) || Contains(kernel, "_simt_sgemm") ||
         (Contains(kernel, "_f32f32_f32f32_f32_") && Contains(kernel, "_ffma_"));
}

bool IsCommunication(std::string_view kernel) { return StartsWithAny(kernel, kNcclKernels); }

bool IsCudaRuntime(std::string_view module) { return BaseName(module).starts_with("libcudart"); }

bool IsCommunicationLibrary(std::string_view module) {
  return BaseName(module).starts_with("libnccl") || BaseName(module).starts_with("libnvshmem");
}

bool IsCudaDriver(std::string_view module) { return BaseName(module).starts_with("libcuda.so"); }

bool IsGpuDriver(std::string_view module) {
  return IsCudaDriver(module) || BaseName(module).starts_with("libnvidia-");
}

bool IsAgent(std::string_view module) { return BaseName(module) == STACKPOLL_AGENT_FILE; }

bool IsCuptiItself(std::string_view module) { return BaseName(module).starts_with("libcupti"); }

bool IsCupti(std::string_view module) {
  return IsCuptiItself(module) || BaseName(module).starts_with("libnvperf_");
}

}  // namespace stackpoll
