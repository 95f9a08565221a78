#include "gpu/device/gpu_load.h"

#include <dlfcn.h>

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/find_function.h"

namespace stackpoll {
namespace {

// From nvml.h, which the toolkit's smaller installations lack. Every call returns 0 on success.
constexpr int kGpuUtilizationSamples = 1;
struct NvmlSample {
  std::uint64_t time_us;
  std::uint32_t percent;
  std::uint32_t rest_of_union;
};

template <typename... Arguments>
bool Call(void* library, const char* name, Arguments... arguments) {
  auto* function = FindFunction<int(Arguments...)>(library, name);
  return function != nullptr && function(arguments...) == 0;
}

}  // namespace

GpuLoad::GpuLoad(const std::string& uuid) {
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_NODELETE);
  if (nvml == nullptr || !Call(nvml, "nvmlInit_v2")) return;
  nvml_ = nvml;
  found_ = Call(nvml_, "nvmlDeviceGetHandleByUUID", uuid.c_str(), &device_);
}

GpuLoad::~GpuLoad() {
  if (nvml_ != nullptr) Call(nvml_, "nvmlShutdown");
}

std::vector<protocol::Load> GpuLoad::TakePeriods() {
  std::vector<NvmlSample> samples(1024);
  auto count = static_cast<unsigned>(samples.size());
  int type = 0;
  if (!found_ || !Call(nvml_, "nvmlDeviceGetSamples", device_, kGpuUtilizationSamples,
                       last_seen_us_, &type, &count, samples.data())) {
    return {};
  }
  samples.resize(std::min<std::size_t>(count, samples.size()));
  std::ranges::sort(samples, {}, &NvmlSample::time_us);
  const Duration real_time = std::chrono::system_clock::now().time_since_epoch();
  const auto monotonic_ns = [offset = MonotonicNs(Clock::now()) - real_time.count()](auto us) {
    return static_cast<std::int64_t>(us) * 1000 + offset;
  };
  std::vector<protocol::Load> periods;
  for (const NvmlSample& sample : samples) {
    if (sample.time_us <= last_seen_us_) continue;
    const std::uint64_t begin_us = std::exchange(last_seen_us_, sample.time_us);
    if (begin_us == 0) continue;
    periods.push_back({.begin_ns = monotonic_ns(begin_us),
                       .end_ns = monotonic_ns(sample.time_us),
                       .percent = sample.percent});
  }
  return periods;
}

}  // namespace stackpoll
