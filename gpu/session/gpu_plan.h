#pragma once

#include <optional>
#include <string>

#include "base/error.h"
#include "cli/options/options.h"

namespace stackpoll {

// What --gpu and --range ask for, and whether there is an agent to do it.
struct GpuPlan {
  // Throws Error if a level is demanded that plainly cannot be had.
  explicit GpuPlan(const RecordOptions& options);

  // Runs in the child that is about to become the command.
  void PrepareEnvironment() const;

  // Whether having no kernel times is a failure, and not a warning.
  bool demanded() const { return mode == GpuMode::kLines || mode == GpuMode::kKernels || by_range; }

  // Throws if they are demanded. Otherwise it is kept, to be said if a target uses CUDA.
  void StepDown(const Error& cause);

  GpuMode mode;
  bool launching;
  bool children;
  bool by_range;
  bool trusts_seccomp;
  std::string agent;  // Empty if there is none to load.
  std::optional<Error> obstacle;
};

}  // namespace stackpoll
