#pragma once

#include <string>
#include <vector>

#include "gpu/protocol/protocol.h"

namespace stackpoll {

// Asks the driver's management library, and not the target, how busy a GPU has been. The driver
// measures that over periods of 1/6 s to 1 s, by the card, and not at all under MIG.
class GpuLoad {
 public:
  explicit GpuLoad(const std::string& uuid);
  GpuLoad(const GpuLoad&) = delete;
  GpuLoad& operator=(const GpuLoad&) = delete;
  ~GpuLoad();

  // Those that have ended since the last call, in order and without their device. The first call
  // gives the recent past, and so nothing only if the load cannot be told.
  std::vector<protocol::Load> TakePeriods();

 private:
  void* nvml_ = nullptr;
  void* device_ = nullptr;
  bool found_ = false;
  std::uint64_t last_seen_us_ = 0;  // On the real-time clock.
};

}  // namespace stackpoll
