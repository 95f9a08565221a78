// A program whose work is all in a graph that a kernel launches. It runs for some seconds.
#include "tests/targets/cuda/cuda_target.h"

__global__ void launched(int microseconds) { BusyFor(microseconds); }

__global__ void launcher(cudaGraphExec_t graph) {
  cudaGraphLaunch(graph, cudaStreamGraphTailLaunch);
}

int main() {
  cudaStream_t stream = NewStream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t child = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  launched<<<1, 32, 0, stream>>>(5000);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&child, graph, cudaGraphInstantiateFlagDeviceLaunch));
  CHECK(cudaGraphUpload(child, stream));
  cudaGraphExec_t parent = GraphOf(stream, [&] { launcher<<<1, 1, 0, stream>>>(child); });
  for (int i = 0; i < 600; ++i, ReadyOnce()) {
    CHECK(cudaGraphLaunch(parent, stream));
    CHECK(cudaStreamSynchronize(stream));
  }
}
