// The little that the agent asks of the target's own CUDA driver.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <map>
#include <optional>

#include "gpu/protocol.h"

namespace stackpoll::agent {

// Finds the driver's functions. It takes the loader's lock, so it must come before any callback.
void LoadDriver();

// Without the level.
protocol::Device DescribeDevice(std::uint32_t device);

// Nothing before cuInit.
std::optional<protocol::Cold> DescribeUse();

std::size_t CountPrimaryContexts();

// The id of the capture that the stream is in, if that is still valid.
std::optional<std::uint64_t> ActiveCapture(CUstream stream);

// In bytes, on the context's device; nothing if the driver does not say.
std::optional<std::size_t> FreeMemory(CUcontext context);

// Tells, without waiting, whether the work that a context had at one time has finished. Creating
// one would ruin a stream capture in that context.
class WorkMarker {
 public:
  explicit WorkMarker(CUcontext context);
  WorkMarker(const WorkMarker&) = delete;
  WorkMarker& operator=(const WorkMarker&) = delete;
  ~WorkMarker();

  // Before CUDA 12.5 the driver cannot tell, and Reached() is always true.
  static bool IsPossible();
  bool Reached() const;

  // For when the context has been destroyed, and the event with it.
  void Abandon() { event_ = nullptr; }

 private:
  CUevent event_ = nullptr;
};

// A marker in each primary context that is in use, for when no callback has named the contexts.
class WorkInFlight {
 public:
  WorkInFlight();
  WorkInFlight(const WorkInFlight&) = delete;
  WorkInFlight& operator=(const WorkInFlight&) = delete;
  ~WorkInFlight() { DropFinished(true); }

  bool Finished() { return DropFinished(false); }

 private:
  bool DropFinished(bool all);

  std::map<CUdevice, WorkMarker> markers_;
};

}  // namespace stackpoll::agent
