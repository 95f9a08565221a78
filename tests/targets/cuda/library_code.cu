// A CUDA program that spends its time in Thrust and CUB.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>

#include <cub/block/block_scan.cuh>

#include "tests/targets/cuda/cuda_target.h"

__global__ void scans(unsigned* data, int rounds) {
  using Scan = cub::BlockScan<unsigned, 128>;
  __shared__ Scan::TempStorage storage;
  unsigned x = data[threadIdx.x];
  for (int i = 0; i < rounds; ++i) Scan(storage).InclusiveSum(x, x);  // The call of CUB.
  data[threadIdx.x] = x;
}

static void Libraries() {
  thrust::device_vector<unsigned> data(1 << 28, 1);
  for (; running; ReadyOnce()) {
    scans<<<32, 128>>>(data.data().get(), 4000);
    thrust::reduce(data.begin(), data.end());  // The call of Thrust.
  }
}

int main(int argc, char** argv) { return RunCase(argc, argv, {{"libraries", Libraries}}); }
