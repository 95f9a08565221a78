#include "gpu/protocol/error_codes.h"

#include <fmt/format.h>

#include "gpu/protocol/cupti_version.h"
#include "gpu/protocol/limits.h"

namespace stackpoll {

Warning Explain(const protocol::Problem& problem) {
  using protocol::ErrorCode;
  const auto with_detail = [&](std::string_view cause, std::string_view remedy) {
    return fmt::format("{} ({}); {}", cause, problem.detail, remedy);
  };
  switch (problem.code) {
    case ErrorCode::kNoCupti:
      return {kGpuUnavailable,
              with_detail("no kernel times: the target could not load CUPTI",
                          "install the CUDA toolkit, or set STACKPOLL_CUPTI to its libcupti.so")};
    case ErrorCode::kSubscriberTaken:
      return {kGpuUnavailable,
              "no kernel times: another tool is using CUPTI in the target; stop it first. "
              "torch.profiler keeps CUPTI even after it has stopped, unless the job was started "
              "with TEARDOWN_CUPTI=1"};
    case ErrorCode::kTracingFailed:
      return {kGpuUnavailable,
              with_detail("no kernel times: CUPTI could not trace",
                          "set STACKPOLL_CUPTI to a libcupti.so that suits the driver and GPU, and "
                          "restart the target if that alone does not help")};
    case ErrorCode::kStartUnfinished:
      return {kGpuUnavailable,
              with_detail("no kernel times: the start of CUPTI could not be finished",
                          "attach again, or launch it with `stackpoll record -- COMMAND`")};
    case ErrorCode::kGateTimedOut:
      return {kGpuUnavailable,
              "no kernel times: CUPTI can start only while no thread is in a CUDA call and, for "
              "lines, no kernel runs, and that never happened; sample for longer, or launch it "
              "with `stackpoll record -- COMMAND`"};
    case ErrorCode::kKernelNeverEnded:
      return {kGpuUnavailable,
              "no kernel times: CUPTI can start only once the kernels that were running at the "
              "attach have ended, and that was never seen: a kernel was long, another process used "
              "the GPU, or a thread did nothing but wait in copies; attach again, or launch the "
              "program with "
              "`stackpoll record -- COMMAND`"};
    case ErrorCode::kLoadUnknown:
      return {kGpuUnavailable,
              "no kernel times: CUPTI can start safely only while no kernel runs, and neither NVML "
              "nor the driver tells when that is without risk to the target; launch the program "
              "with "
              "`stackpoll record -- COMMAND`"};
    case ErrorCode::kForked:
      return {kGpuUnavailable,
              "no kernel times: the target was forked from a process that held the GPU agent, "
              "which cannot work in such a copy; restart the parent and sample it only with "
              "--gpu off, or have it start its workers with exec, as Python's spawn does"};
    case ErrorCode::kEntriesMissing:
      return {kGpuUnavailable,
              "kernel times are missing or end early: CUPTI no longer reports when one of the "
              "target's threads enters a CUDA call, which an earlier profiler can cause, and "
              "stackpoll cannot use it safely without that; restart the target"};
    case ErrorCode::kCuptiDeadlocks:
      return {
          kGpuUnavailable,
          fmt::format("no kernel times: the target's CUPTI is {0}, which can deadlock or crash it; "
                      "install {1} or later (for PyTorch: pip install 'nvidia-cuda-cupti=={1}'), "
                      "and restart the target",
                      kCuptiThatDeadlocksName, kCuptiWithoutDeadlockName)};
    case ErrorCode::kRecordsTaken:
      return {kGpuUnavailable,
              "kernel times are missing or end early: another tool in the target collects CUPTI's "
              "records, such as a straggler detector, and only one can have them; run the job "
              "without that tool"};
    case ErrorCode::kDeviceGraphs:
      return {
          kGpuUnavailable,
          "no kernel times: the target has kernels that launch graphs, and starting CUPTI after it "
          "has built those kills its context; launch it with `stackpoll record -- COMMAND`"};
    case ErrorCode::kCaptureNeverEnded:
      return {kGpuUnavailable,
              "no kernel times: the target had a stream capture open, which starting CUPTI could "
              "ruin; sample for longer, or once it has built its graphs"};
    case ErrorCode::kCaptureOpen:
      return {kGpuLinesUnavailable,
              "no lines inside kernels: the target had a stream capture open, which PC sampling "
              "would ruin; launch it with `stackpoll record -- COMMAND`, or attach to a new run "
              "once it has built its graphs"};
    case ErrorCode::kCapturesUnknown:
      return {kGpuLinesUnavailable,
              "no lines inside kernels: PC sampling would ruin an open stream capture, and the "
              "driver does not show whether the target has one; launch it with "
              "`stackpoll record -- COMMAND`"};
    case ErrorCode::kCuptiUsedBefore:
      return {kGpuLinesUnavailable,
              "no lines inside kernels: another tool has used CUPTI in the target, and may have "
              "left it unsafe for PC sampling; restart the target without that tool"};
    case ErrorCode::kCountersDenied:
      return {kGpuLinesUnavailable,
              "no lines inside kernels: the target may not read GPU counters; run it with "
              "CAP_SYS_ADMIN, or load the driver with NVreg_RestrictProfilingToAdminUsers=0"};
    case ErrorCode::kSamplingFailed:
      return {
          kGpuLinesUnavailable,
          with_detail("no lines inside kernels: PC sampling could not start",
                      fmt::format("it needs {} or later, and a GPU whose counters no other "
                                  "process holds; of several that share a GPU, only one gets lines",
                                  kFirstCudaWithLinesName))};
    case ErrorCode::kMemoryShort:
      return {kGpuLinesUnavailable,
              with_detail(
                  "no lines inside kernels: too little GPU memory is free to take any for "
                  "PC sampling",
                  fmt::format("leave {} MB free, or launch it with `stackpoll record -- COMMAND`",
                              protocol::kLeastFreeGpuBytes >> 20U))};
    case ErrorCode::kRecordsDropped:
      return {"gpu-records-dropped",
              "CUPTI dropped kernel or copy records, so GPU shares are too low; sample for less "
              "time, or leave the target more memory"};
    case ErrorCode::kBuffersHeld:
      return {"gpu-tracing-cut",
              "GPU data ends early, to spare the target's memory: behind a kernel that has not "
              "ended, or had not when an earlier profile did, CUPTI keeps 40 MB of the GPU for "
              "each million launches; sample for less time, or restart the target"};
    case ErrorCode::kFirstLaunchLong:
      return {"gpu-first-launch-long",
              "CUPTI starts inside the first launch, which took over a second; that second is not "
              "in the samples, so a short profile understates this launch and its kernel; unset "
              "CUDA_LAUNCH_BLOCKING, or sample for longer"};
    case ErrorCode::kRangesDropped:
      return {"nvtx-dropped",
              "the program made too many NVTX ranges, or names for them, so later ones are missing "
              "and their shares too low; mark coarser regions, and keep counters out of names"};
    case ErrorCode::kSamplingStuck:
      return {"gpu-agent-lingers",
              with_detail("CUPTI refused to turn PC sampling off, so the target may stay a "
                          "little slower and keep the GPU's counters",
                          "if that matters, restart it")};
    case ErrorCode::kSamplesLost:
      return {"gpu-samples-lost",
              with_detail("PC sampling broke off, so kernel lines describe only part of the run",
                          "sample again")};
  }
  return {kGpuUnavailable, "the GPU agent reported a problem that this release does not know"};
}

Warning ExplainUnrecordedWork(bool seen) {
  return {"gpu-work-unrecorded",
          seen ? "the GPU was busier than the kernel records show, so time without a record counts "
                 "as unknown, and kernels' shares may be too low. The cause is another process, a "
                 "graph that a kernel launches, or a loop in a graph from before the attach; such "
                 "loops are recorded under `stackpoll record -- COMMAND`"
               : "a graph, or work from before the attach, can run without records, and NVML gave "
                 "no load to rule that out, so time without a record counts as unknown; sample for "
                 "a few seconds, with NVML installed and outside MIG"};
}

Warning ExplainEmptySamples() {
  return {kGpuLinesUnavailable,
          "no lines inside kernels: PC sampling started, but gave no samples in them. CUPTI cannot "
          "sample kernels that it first traced without sampling, as --gpu kernels or another "
          "profiler makes it do, nor after a load or device reset between two profiles; restart "
          "the target, or "
          "else set STACKPOLL_CUPTI to a newer libcupti.so"};
}

}  // namespace stackpoll
