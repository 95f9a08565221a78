// Programs in which one thread holds stream captures open without a call, while another uses the
// GPU.
#include <cuda.h>

#include <random>
#include <thread>

#include "tests/targets/cuda/cuda_target.h"

__global__ void busy(int microseconds) { BusyFor(microseconds); }

enum class Where { kPrimary, kOwnContext, kGreenContext };

static void EnterContext(Where where) {
  CUcontext context = nullptr;
  CUresult result = CUDA_SUCCESS;
  if (where == Where::kOwnContext) {
#if CUDA_VERSION >= 13000
    result = cuCtxCreate(&context, nullptr, 0, 0);
#else
    result = cuCtxCreate(&context, 0, 0);
#endif
  } else if (where == Where::kGreenContext) {
    CUdevResource processors{};
    CUdevResourceDesc description = nullptr;
    CUgreenCtx green = nullptr;
    cuDeviceGetDevResource(0, &processors, CU_DEV_RESOURCE_TYPE_SM);
    cuDevResourceGenerateDesc(&description, &processors, 1);
    cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
    result = cuCtxFromGreenCtx(&context, green);
    cuCtxSetCurrent(context);
  }
  Require(result == CUDA_SUCCESS, "the context");
}

// One capture for as long as the program runs, or else one after another, with pauses.
static void Capture(cudaStreamCaptureMode mode, bool endless, Where where) {
  EnterContext(where);
  cudaStream_t stream = NewStream();
  std::mt19937 random(1);
  while (running) {
    cudaGraph_t graph = nullptr;
    CHECK(cudaStreamBeginCapture(stream, mode));
    busy<<<1, 32, 0, stream>>>(1);
    ReadyOnce();
    do {
      usleep(endless ? 1000 : 50'000 + random() % 400'000);
    } while (running && endless);
    busy<<<1, 32, 0, stream>>>(1);
    CHECK(cudaGetLastError());
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphDestroy(graph));
    usleep(random() % 100'000);
  }
}

template <cudaStreamCaptureMode kMode, bool kEndless, Where kWhere = Where::kPrimary,
          Where kWorkIn = Where::kPrimary>
static void Run() {
  CHECK(cudaFree(nullptr));
  EnterContext(kWorkIn);
  cudaStream_t stream = NewStream();
  busy<<<1, 32, 0, stream>>>(1);
  CHECK(cudaStreamSynchronize(stream));
  // Or its own waits would ruin a capture in global mode.
  cudaStreamCaptureMode relaxed = cudaStreamCaptureModeRelaxed;
  CHECK(cudaThreadExchangeStreamCaptureMode(&relaxed));
  std::thread other(Capture, kMode, kEndless, kWhere);
  while (running) {
    busy<<<16, 128, 0, stream>>>(5000);
    CHECK(cudaStreamSynchronize(stream));
  }
  other.join();
}

int main(int argc, char** argv) {
  return RunCase(argc, argv,
                 {{"one-global", Run<cudaStreamCaptureModeGlobal, true>},
                  {"one-relaxed", Run<cudaStreamCaptureModeRelaxed, true>},
                  {"own-context", Run<cudaStreamCaptureModeGlobal, true, Where::kOwnContext>},
                  {"green-context", Run<cudaStreamCaptureModeGlobal, true, Where::kGreenContext>},
                  {"work-in-green",
                   Run<cudaStreamCaptureModeGlobal, true, Where::kPrimary, Where::kGreenContext>},
                  {"many-global", Run<cudaStreamCaptureModeGlobal, false>},
                  {"many-relaxed", Run<cudaStreamCaptureModeRelaxed, false>}});
}
