// Programs that keep the GPU busy with work of which CUPTI has few records, or none yet.
#include "tests/targets/cuda/cuda_target.h"

__device__ unsigned turns;

__global__ void busy(int microseconds) { BusyFor(microseconds); }

__global__ void turn(cudaGraphConditionalHandle condition) {
  BusyFor(1000);
  cudaGraphSetConditional(condition, ++turns % 50 != 0);
}

static void Replay(cudaGraphExec_t graph, cudaStream_t stream, int pause_us = 0) {
  for (; running; ReadyOnce()) {
    CHECK(cudaGraphLaunch(graph, stream));
    CHECK(cudaStreamSynchronize(stream));
    if (pause_us > 0) usleep(pause_us);
  }
}

static void WhileNode() {
  cudaGraph_t graph = nullptr;
  cudaGraphConditionalHandle condition{};
  CHECK(cudaGraphCreate(&graph, 0));
  CHECK(cudaGraphConditionalHandleCreate(&condition, graph, 1, cudaGraphCondAssignDefault));
  cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
  loop.conditional.handle = condition;
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  cudaGraphNode_t node = nullptr;
#if CUDART_VERSION >= 13000
  CHECK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
#else
  CHECK(cudaGraphAddNode(&node, graph, nullptr, 0, &loop));
#endif
  cudaStream_t stream = NewStream();
  CHECK(cudaStreamBeginCaptureToGraph(stream, loop.conditional.phGraph_out[0], nullptr, nullptr, 0,
                                      cudaStreamCaptureModeGlobal));
  turn<<<1, 1, 0, stream>>>(condition);
  CHECK(cudaStreamEndCapture(stream, nullptr));
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaGraphInstantiate(&executable, graph));
  Replay(executable, stream);
}

// For contrast: all of its work has records, and the GPU is idle for over half of the time.
static void TinyNodes() {
  cudaStream_t stream = NewStream();
  const auto queue = [&] {
    for (int i = 0; i < 500; ++i) busy<<<1, 32, 0, stream>>>(2);
  };
  Replay(GraphOf(stream, queue), stream, 3000);
}

static void LongKernel() {
  busy<<<1, 32>>>(1);
  CHECK(cudaDeviceSynchronize());
  busy<<<16, 128>>>(9'000'000);
  ReadyOnce();
  CHECK(cudaDeviceSynchronize());
}

int main(int argc, char** argv) {
  return RunCase(
      argc, argv,
      {{"while-node", WhileNode}, {"tiny-nodes", TinyNodes}, {"long-kernel", LongKernel}});
}
