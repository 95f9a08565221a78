#pragma once

#include <cuda.h>

#include <vector>

#include "gpu/agent/session/actions.h"

namespace stackpoll::agent {

// No call tells whether a context has a stream capture open, without the stream's handle or without
// invalidating the capture. But the driver keeps a count of them, in memory that the context points
// to. Its place is not published, so it is found by experiment: it is the word that follows two
// captures of our own up and down. The driver's memory is only read.
class CaptureCount {
 public:
  // Only behind the gate: at the first call, a synchronization would fail on our captures.
  Captures Read(const std::vector<CUcontext>& contexts);

 private:
  // Indexes into a snapshot. If several words pass, all must be zero.
  std::vector<std::size_t> places_;
};

}  // namespace stackpoll::agent
