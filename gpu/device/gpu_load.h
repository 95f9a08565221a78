#pragma once

#include <string>
#include <vector>

#include "gpu/protocol/protocol.h"

namespace stackpoll {

// Reads a GPU's utilization (its load) from NVML, without involving the target. The driver
// measures that over periods of 1/6 s to 1 s, by the card, and not at all under MIG.
class GpuLoad {
 public:
  explicit GpuLoad(const std::string& uuid);
  GpuLoad(const GpuLoad&) = delete;
  GpuLoad& operator=(const GpuLoad&) = delete;
  ~GpuLoad();

  // The periods that have ended since the last call, in order and with `device` unset. The first
  // call returns recent history, so it is empty only if NVML has no utilization for this GPU.
  std::vector<protocol::Load> TakePeriods();

 private:
  void* nvml_ = nullptr;
  void* device_ = nullptr;
  bool found_ = false;
  std::uint64_t last_seen_us_ = 0;  // On the real-time clock.
};

}  // namespace stackpoll
