// The little that the agent asks of the target's own CUDA driver.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "gpu/protocol.h"

namespace stackpoll::agent {

// Finds the driver's functions. It takes the loader's lock, so it must come before any callback.
void LoadDriver();

// The device's name and UUID.
protocol::Device DescribeDevice(std::uint32_t device);

bool IsCapturing(CUstream stream);

// Tells, without waiting, whether the work that a context had at one time has finished. Creating
// one would ruin a stream capture in that context.
class WorkMarker {
 public:
  explicit WorkMarker(CUcontext context);
  WorkMarker(const WorkMarker&) = delete;
  WorkMarker& operator=(const WorkMarker&) = delete;
  ~WorkMarker();

  // True also if the driver cannot tell, as before CUDA 12.5.
  bool Reached() const;

 private:
  CUevent event_ = nullptr;
};

}  // namespace stackpoll::agent
