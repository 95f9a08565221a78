#include "gpu/agent/cuda/driver_calls.h"

#include <array>
#include <atomic>
#include <bit>

#include "base/text.h"
#include "gpu/agent/cuda/driver.h"

namespace stackpoll::agent {
namespace {

// By name, so that the variants in a driver newer than our headers are covered too.
DriverCall ClassifyName(std::string_view name) {
  constexpr std::array<std::string_view, 3> kDestroying = {
      "cuCtxDestroy", "cuDevicePrimaryCtxRelease", "cuDevicePrimaryCtxReset"};
  if (name.starts_with("cuLaunchHostFunc")) return DriverCall::kOther;
  if (name.starts_with("cuLaunch") || name.starts_with("cuGraphLaunch")) return DriverCall::kLaunch;
  if (name.starts_with("cuMemcpy") || name.starts_with("cuMemset")) return DriverCall::kCopy;
  if (name.starts_with("cuStreamBegin") && Contains(name, "apture")) {
    return DriverCall::kBeginCapture;  // Also cuStreamBeginRecaptureToGraph.
  }
  if (name.starts_with("cuStreamEndCapture")) return DriverCall::kEndCapture;
  if (name == "cuProfilerStart") return DriverCall::kProfilerStart;
  if (name == "cuProfilerStop") return DriverCall::kProfilerStop;
  return StartsWithAny(name, kDestroying) ? DriverCall::kMayDestroyContext : DriverCall::kOther;
}

template <typename Parameters>
CUstream StreamIn(const Parameters& parameters) {
  if constexpr (requires { parameters.hStream; }) {
    return parameters.hStream;
  } else {
    return parameters.config != nullptr ? parameters.config->hStream : nullptr;
  }
}

// Null for the legacy default stream, and for calls that are seldom captured.
CUstream StreamOf(CUpti_CallbackId id, const void* parameters) {
#define STACKPOLL_STREAM_OF(call)                                            \
  case CUPTI_DRIVER_TRACE_CBID_##call:                                       \
    return StreamIn(*static_cast<const call##_params*>(parameters));         \
  case CUPTI_DRIVER_TRACE_CBID_##call##_ptsz: {                              \
    CUstream own = StreamIn(*static_cast<const call##_params*>(parameters)); \
    return own != nullptr ? own : CU_STREAM_PER_THREAD;                      \
  }
  switch (id) {
    STACKPOLL_STREAM_OF(cuLaunchKernel)
    STACKPOLL_STREAM_OF(cuLaunchKernelEx)
    STACKPOLL_STREAM_OF(cuLaunchCooperativeKernel)
    STACKPOLL_STREAM_OF(cuGraphLaunch)
    STACKPOLL_STREAM_OF(cuMemcpyAsync)
    STACKPOLL_STREAM_OF(cuMemcpyHtoDAsync_v2)
    STACKPOLL_STREAM_OF(cuMemcpyDtoHAsync_v2)
    STACKPOLL_STREAM_OF(cuMemcpyDtoDAsync_v2)
    STACKPOLL_STREAM_OF(cuMemcpy2DAsync_v2)
    STACKPOLL_STREAM_OF(cuMemcpy3DAsync_v2)
    STACKPOLL_STREAM_OF(cuMemsetD8Async)
    STACKPOLL_STREAM_OF(cuMemsetD16Async)
    STACKPOLL_STREAM_OF(cuMemsetD32Async)
    STACKPOLL_STREAM_OF(cuMemsetD2D8Async)
    default:
      return nullptr;
  }
#undef STACKPOLL_STREAM_OF
}

// Every call that begins or ends a capture has the stream first, also those that our headers lack.
CUstream CapturedStreamOf(const CUpti_CallbackData& call) {
  CUstream stream = *static_cast<const CUstream*>(call.functionParams);
  const bool per_thread = std::string_view{call.functionName}.ends_with("_ptsz");
  return stream == nullptr && per_thread ? CU_STREAM_PER_THREAD : stream;
}

}  // namespace

DriverCall Classify(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  static constinit std::array<std::atomic<DriverCall>, kCallIdLimit> known{};
  DriverCall kind =
      id < known.size() ? known[id].load(std::memory_order_relaxed) : DriverCall::kUnknown;
  if (kind != DriverCall::kUnknown) return kind;
  kind = ClassifyName(call.functionName != nullptr ? call.functionName : "");
  if (id < known.size()) known[id].store(kind, std::memory_order_relaxed);
  return kind;
}

bool IsGraphLaunch(CUpti_CallbackId id) {
  return id == CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch ||
         id == CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz;
}

std::uint64_t KindOfWork(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const auto kernel = [](CUfunction function, const auto& grid) {
    const std::uint64_t blocks = std::uint64_t{grid.gridDimX} * grid.gridDimY * grid.gridDimZ;
    return reinterpret_cast<std::uintptr_t>(function) +
           static_cast<unsigned>(std::bit_width(blocks));
  };
  const auto* plain = static_cast<const cuLaunchKernel_params*>(call.functionParams);
  const auto* extended = static_cast<const cuLaunchKernelEx_params*>(call.functionParams);
  const auto* graph = static_cast<const cuGraphLaunch_params*>(call.functionParams);
  switch (id) {
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz:
      return kernel(plain->f, *plain);
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz:
      return extended->config != nullptr ? kernel(extended->f, *extended->config) : id;
    case CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch:
    case CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz:
      return reinterpret_cast<std::uintptr_t>(graph->hGraph);
    default:
      return id;
  }
}

Capture CaptureOf(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  thread_local constinit char own_stream = 0;
  const DriverCall kind = Classify(id, call);
  const bool bounds_one = kind == DriverCall::kBeginCapture || kind == DriverCall::kEndCapture;
  CUstream stream = bounds_one ? CapturedStreamOf(call) : StreamOf(id, call.functionParams);
  // The legacy default stream cannot be captured.
  if (stream == nullptr) return {.stream = &own_stream};
  const bool is_own = stream == CU_STREAM_PER_THREAD;
  return {is_own ? static_cast<const void*>(&own_stream) : stream, ActiveCapture(stream)};
}

}  // namespace stackpoll::agent
