#pragma once

#include <optional>
#include <string>

#include "base/error.h"
#include "gpu/session/gpu_config.h"

namespace stackpoll {

// The GPU level that the user asked for, and the agent library if one was found.
struct GpuPlan : GpuConfig {
  // Throws Error if a level is demanded and there is no usable agent.
  GpuPlan(const GpuConfig& config, bool launches, bool follows_children);

  // Runs in the child that is about to become the command.
  void PrepareEnvironment() const;

  // Whether having no kernel times is a failure, and not a warning.
  bool demanded() const { return mode == GpuMode::kLines || mode == GpuMode::kKernels || by_range; }

  // Throws if kernel times are demanded. Otherwise keeps `cause` in `agent_error`, to be reported
  // if a target uses CUDA.
  void StepDown(const Error& cause);

  bool launching;
  bool children;
  std::string agent;  // Empty if there is none to load.
  std::optional<Error> agent_error;
};

}  // namespace stackpoll
