#include "gpu/gpu_load.h"

#include <dlfcn.h>

namespace stackpoll {
namespace {

// From nvml.h, which the toolkit's smaller installations lack. Every call returns 0 on success.
struct Utilization {
  unsigned kernel_percent;
  unsigned memory_percent;
};

template <typename... Arguments>
bool Call(void* library, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  return function != nullptr && function(arguments...) == 0;
}

}  // namespace

bool MayHaveEndlessKernel() {
  constexpr unsigned kAlways = 99;
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_NODELETE);
  if (nvml == nullptr || !Call(nvml, "nvmlInit_v2")) return true;
  unsigned count = 0;
  bool may = !Call(nvml, "nvmlDeviceGetCount_v2", &count);
  for (unsigned i = 0; i < count && !may; ++i) {
    void* device = nullptr;
    Utilization load{};
    may = !Call(nvml, "nvmlDeviceGetHandleByIndex_v2", i, &device) ||
          !Call(nvml, "nvmlDeviceGetUtilizationRates", device, &load) ||
          load.kernel_percent >= kAlways;
  }
  Call(nvml, "nvmlShutdown");
  return may;
}

}  // namespace stackpoll
