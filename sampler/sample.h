// What the sampler hands to the rest of the pipeline.
#pragma once

#include <memory>
#include <vector>

#include "base/clock.h"
#include "sampler/engine.h"
#include "unwind/unwinder.h"

namespace stackpoll {

struct ThreadSample {
  ThreadIdentity thread;
  bool blocked = false;
  // Never null, and the same object for as long as the thread has not run.
  std::shared_ptr<const CallStack> stack;
  std::optional<Time> skidded_to;  // When it had that stack, if not at the instant.
};

struct SamplingProgress {
  std::uint64_t taken = 0;
  std::uint64_t missed = 0;
  Duration elapsed{};  // Since the schedule started, pauses included.
  Duration paused{};
  bool napping = false;  // See Engine.
};

struct InstantSample {
  Time time;
  Duration lateness{};
  Duration queued{};  // The part of the lateness that was spent waiting for a core.
  bool uncertain = false;
  SamplingProgress progress;  // As of this instant.
  std::vector<ThreadSample> threads;
};

}  // namespace stackpoll
