// A test double of the driver's management library. Its GPU's load is FAKE_NVML_LOAD, in every
// period of 50 ms.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }
int nvmlDeviceGetHandleByUUID(const char* /*uuid*/, void** /*device*/) { return 0; }

struct Sample {
  std::int64_t time_us;
  std::uint64_t percent;
};

int nvmlDeviceGetSamples(void* /*device*/, int /*kind*/, std::int64_t seen_us, int* /*type*/,
                         unsigned* count, Sample* samples) {
  constexpr std::int64_t kPeriodUs = 50'000;
  const char* load = std::getenv("FAKE_NVML_LOAD");
  if (load == nullptr) return 1;
  const std::int64_t now_us =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  *count = 0;
  for (std::int64_t period = std::max(seen_us, now_us - 100 * kPeriodUs) / kPeriodUs + 1;
       period * kPeriodUs <= now_us; ++period) {
    samples[(*count)++] = {period * kPeriodUs, std::strtoul(load, nullptr, 10)};
  }
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
