// `driver_program FATBIN` uses the driver API alone, in a context of its own, and loads and unloads
// its module all the time. With a further argument it takes turns between two contexts, and with
// no FATBIN it only loads the driver. It needs nothing but libc, so that it can be built for an old
// one.
#include <cuda.h>
#include <unistd.h>

// NOLINTBEGIN(modernize-deprecated-headers): the C++ ones belong to the new libc.
#include <signal.h>
#include <stdio.h>
// NOLINTEND(modernize-deprecated-headers)

namespace {

volatile sig_atomic_t told_to_stop;

void Check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  static_cast<void>(fprintf(stderr, "CUDA error %d\n", result));
  _exit(1);
}

void SayReady() {
  puts("ready");
  static_cast<void>(fflush(stdout));
}

struct Context {
  CUcontext handle = nullptr;
  CUdeviceptr data = 0;
};

Context NewContext() {
  Context context;
#if CUDA_VERSION >= 13000
  Check(cuCtxCreate(&context.handle, nullptr, 0, 0));
#else
  Check(cuCtxCreate(&context.handle, 0, 0));
#endif
  Check(cuMemAlloc(&context.data, 1024));
  return context;
}

void LoadRunAndUnload(const char* fatbin, Context context) {
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  int rounds = 1'000'000;
  void* arguments[] = {&context.data, &rounds};  // NOLINT(modernize-avoid-c-arrays)
  Check(cuCtxSetCurrent(context.handle));
  Check(cuModuleLoad(&module, fatbin));
  Check(cuModuleGetFunction(&kernel, module, "_Z6secondPfi"));
  for (int i = 0; i < 20; ++i) {
    Check(cuLaunchKernel(kernel, 16, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr));
    Check(cuCtxSynchronize());
  }
  Check(cuModuleUnload(module));
}

}  // namespace

int main(int argc, char** argv) {
  static_cast<void>(signal(SIGTERM, [](int) { told_to_stop = 1; }));
  const CUresult started = cuInit(0);
  if (argc < 2) {
    for (SayReady(); told_to_stop == 0;) usleep(10'000);
    return 0;
  }
  Check(started);
  const Context first = NewContext();
  const Context second = argc > 2 ? NewContext() : first;
  for (SayReady(); told_to_stop == 0;) {
    LoadRunAndUnload(argv[1], first);
    LoadRunAndUnload(argv[1], second);
  }
  if (argc > 2) Check(cuCtxDestroy(second.handle));
  Check(cuCtxDestroy(first.handle));
}
