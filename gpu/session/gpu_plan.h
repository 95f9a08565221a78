#pragma once

#include <optional>
#include <string>

#include "base/error.h"
#include "gpu/session/gpu_config.h"

namespace stackpoll {

// What is asked for, and whether there is an agent to do it.
struct GpuPlan : GpuConfig {
  // Throws Error if a level is demanded that plainly cannot be had.
  GpuPlan(const GpuConfig& config, bool launches, bool follows_children);

  // Runs in the child that is about to become the command.
  void PrepareEnvironment() const;

  // Whether having no kernel times is a failure, and not a warning.
  bool demanded() const { return mode == GpuMode::kLines || mode == GpuMode::kKernels || by_range; }

  // Throws if they are demanded. Otherwise it is kept, to be said if a target uses CUDA.
  void StepDown(const Error& cause);

  bool launching;
  bool children;
  std::string agent;  // Empty if there is none to load.
  std::optional<Error> obstacle;
};

}  // namespace stackpoll
