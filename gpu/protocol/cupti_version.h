// Which CUPTI works with which driver.
#pragma once

#include <cstdint>

namespace stackpoll {

// CUPTI_API_VERSION of CUDA 12.8, before which tracing and PC sampling exclude each other. From
// 13.0 on it is 10000 × major + 100 × minor.
inline constexpr std::uint32_t kFirstCuptiWithLines = 26;
// 12.8 itself has that version too, and lacks the feature.
inline constexpr const char* kFirstCudaWithLinesName = "CUDA 12.8 Update 1";

// The API version of CUPTI 13.0.48. NVIDIA's notes for the next release name a deadlock in turning
// tracing off.
inline constexpr std::uint32_t kCuptiThatDeadlocks = 130000;
inline constexpr const char* kCuptiThatDeadlocksName = "13.0.48";
inline constexpr const char* kCuptiWithoutDeadlockName = "13.0.85";

// The major version of CUDA that a CUPTI is from, by its API version; see cupti_version.h of CUDA.
constexpr int CudaOfCupti(std::uint32_t api_version) {
  if (api_version >= 130000) return static_cast<int>(api_version / 10000);
  return api_version >= 19 ? 12 : 11;
}

// The latest major version that a driver runs, by what cuDriverGetVersion gives.
constexpr int CudaOfDriver(int driver_version) { return driver_version / 1000; }

// A CUPTI from a later major version than the driver's loads, and then fails its calls with
// CUPTI_ERROR_NOT_INITIALIZED. A later minor version works. A `driver_version` of 0 is unknown.
constexpr bool CuptiSuitsDriver(std::uint32_t api_version, int driver_version) {
  return driver_version == 0 || CudaOfCupti(api_version) <= CudaOfDriver(driver_version);
}

}  // namespace stackpoll
