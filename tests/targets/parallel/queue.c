// Waits for an OpenCL kernel in three ways, which take equally long.
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <stdio.h>

int main(void) {
  const char* source =
      "kernel void churn(global uint* out) {"
      "  uint x = *out; for (int i = 0; i < 10000000; ++i) x = x * x + 3; *out = x; }";
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  clGetPlatformIDs(1, &platform, NULL);
  if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS) return 1;
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  if (clBuildProgram(program, 1, &device, "", NULL, NULL) != CL_SUCCESS) return 1;
  cl_kernel kernel = clCreateKernel(program, "churn", NULL);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(cl_uint), NULL, NULL);
  clSetKernelArg(kernel, 0, sizeof(cl_mem), (const void*)&buffer);
  const size_t one = 1;
  for (long step = 0;; ++step) {
    cl_event done = NULL;
    cl_uint result = 0;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, &done);
    if (step % 3 == 0) {
      clFinish(queue);
    } else if (step % 3 == 1) {
      clWaitForEvents(1, &done);
    } else {
      clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof result, &result, 0, NULL, NULL);
    }
    clReleaseEvent(done);
    if (step == 0 && (puts("ready") < 0 || fflush(stdout) != 0)) return 1;
  }
}
