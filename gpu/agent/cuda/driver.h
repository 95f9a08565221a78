// The agent's calls into the target's own CUDA driver.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <map>
#include <optional>

#include "gpu/protocol/protocol.h"

namespace stackpoll::agent {

// Finds the driver's functions. It takes the loader's lock, so it must come before any callback.
void LoadDriver();

// Without the level.
protocol::Device DescribeDevice(std::uint32_t device);

// Nothing before cuInit.
std::optional<protocol::Cold> DescribeUse();

std::size_t CountPrimaryContexts();

// Null unless it is in use. Only behind the gate, where nobody can destroy it.
CUcontext PrimaryContextOf(std::uint32_t device);

// A harmless driver call, made only to trigger a callback.
void CountDevices();

// Lets the calling thread make calls, such as an event query, that would otherwise invalidate
// another thread's capture in global mode. Only for the agent's own thread.
void RelaxCaptureMode();

// True if the target has never created a graph. Then no stream capture is open, since each begins
// with a new graph. False if that is unknown.
bool HasMadeNoGraph();

// The id of the capture that the stream is in, if that is still valid.
std::optional<std::uint64_t> ActiveCapture(CUstream stream);

// In bytes, on the context's device; nothing if the driver does not say.
std::optional<std::size_t> FreeMemory(CUcontext context);

// An empty capture, on a stream of its own. Failures are silent.
class OwnCapture {
 public:
  explicit OwnCapture(CUcontext context);
  OwnCapture(const OwnCapture&) = delete;
  OwnCapture& operator=(const OwnCapture&) = delete;
  ~OwnCapture();

  void Begin();
  void End();

 private:
  bool pushed_ = false;
  CUstream stream_ = nullptr;
  bool open_ = false;
};

// Tells, without waiting, whether the work that a context had at one time has finished.
class WorkMarker {
 public:
  explicit WorkMarker(CUcontext context);
  WorkMarker(const WorkMarker&) = delete;
  WorkMarker& operator=(const WorkMarker&) = delete;
  ~WorkMarker();

  // From the driver for CUDA 12.5 on.
  static bool IsPossible();

  // It invalidates any stream capture that is open in the context.
  void Place();
  // True at once if a fault has killed the context. Otherwise always false if Place() failed.
  bool Reached() const;

  // For when the context has been destroyed, and the event with it.
  void Abandon() { event_ = nullptr; }

 private:
  CUcontext context_;
  CUevent event_ = nullptr;
  bool placed_ = false;
};

// A marker in each primary context that is in use, for when no callback has named the contexts.
class WorkInFlight {
 public:
  WorkInFlight();
  WorkInFlight(const WorkInFlight&) = delete;
  WorkInFlight& operator=(const WorkInFlight&) = delete;
  ~WorkInFlight() { DropFinished(true); }

  // False if a capture could be open, or work could be in another context.
  bool placed() const { return placed_; }
  bool Finished() { return DropFinished(false); }

 private:
  bool DropFinished(bool all);

  std::map<CUdevice, WorkMarker> markers_;
  bool placed_ = false;
};

}  // namespace stackpoll::agent
