// Kernels whose cubins the tests look lines up in.
__device__ __forceinline__ float leaf(float x, int n) {
  for (int i = 0; i < n; ++i) x = x * 1.01f + 0.5f;  // In the leaf.
  return x;
}

__device__ __forceinline__ float middle(float x, int n) {
  return leaf(x, n) * 3;  // The middle calls the leaf.
}

__device__ __noinline__ float apart(float x, int n) {
  for (int i = 0; i < n; ++i) x = x * 1.02f + 0.25f;  // In the function apart.
  return x;
}

__global__ void first(float* data, int n) {
  float x = leaf(data[threadIdx.x], n);  // The first kernel calls the leaf.
  x = apart(x, n);
  data[threadIdx.x] = middle(x, 2 * n);  // The first kernel calls the middle.
}

__global__ void second(float* data, int n) {
  const float x = sqrtf(data[1]);  // The second kernel's root.
  data[0] = leaf(x, n);            // The second kernel calls the leaf.
}
