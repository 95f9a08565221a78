#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "cli/options.h"
#include "cli/recorder.h"
#include "gpu/agent_link.h"

namespace stackpoll {

// Carries out --gpu: gets the agent into the target, and decides whether falling short of a level
// is a warning (auto) or a failure (lines, kernels).
class GpuSetup {
 public:
  // Throws Error if a level is demanded that plainly cannot be had.
  GpuSetup(GpuMode mode, bool launching);

  // Runs in the child that is about to become the command.
  void PrepareEnvironment() const;

  // Before a command starts, or before a running process is sampled. Throws Error as above.
  void Connect(const Process& process, AddressSpace& space, Sampler& sampler, Recorder& recorder,
               const std::function<bool()>& cancelled);

  // Stops the agent, and explains any lack of GPU data that has not been explained.
  void Finish(const AddressSpace& space, Recorder& recorder);

  // Set once the level that was demanded is known to be out of reach.
  std::optional<Error> failure() const;

  // Lets go of the objects that Connect() was given.
  void Disconnect() { link_.reset(); }

 private:
  bool demanded() const { return mode_ == GpuMode::kLines || mode_ == GpuMode::kKernels; }
  void StepDown(const Error& cause);
  void Note(const protocol::Message& message);
  void Warn(Warning warning, Recorder& recorder);

  const GpuMode mode_;
  const bool launching_;
  std::string agent_;              // Empty if there is none to load.
  std::optional<Error> obstacle_;  // Why not. Worth saying only if the target uses CUDA.
  mutable std::mutex mutex_;
  std::optional<Error> failure_;
  bool explained_ = false;
  // What has come from the agent. The link's thread writes these.
  bool traced_ = false;
  bool expects_samples_ = false;
  bool has_samples_ = false;
  double kernel_seconds_ = 0;
  std::optional<AgentLink> link_;
};

}  // namespace stackpoll
