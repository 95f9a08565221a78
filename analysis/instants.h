#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "analysis/dataset.h"

namespace stackpoll {

// One thread at one instant.
struct Observation {
  const SampleRow* run = nullptr;
  Id thread = 0;
  Id stack = kNoId;                // None if it is filtered out.
  std::string_view state;          // As recorded, but a slow, polling or JAX's call is a wait.
  std::vector<Id> gpu_operations;  // In a CUDA call: what was running when the stack was taken.
  std::span<const RangeSampleRow> ranges;  // None if it is filtered out.
  // For a sample in a call that may wait for the GPU: where `gpu_operations` are from.
  enum class Tracing { kNoCall, kTraced, kBorrowed, kUntraced } tracing = Tracing::kNoCall;
  // For an untraced one: what the counters saw of its process's GPUs.
  enum class Card { kUnseen, kBusy, kIdle } card = Card::kUnseen;

  std::span<const Id> WaitsFor() const {
    return state == state::kGpuWait ? gpu_operations : std::span<const Id>{};
  }
};

struct Instant {
  Id id = 0;
  std::span<const Observation> threads;  // Without the profiler's own.
  std::span<const ActivityRow> gpu_work;
  const Part* ends = nullptr;  // Set if it is the last of a part.
};

enum class Samples {
  kUndisturbed,  // An instant at which the agent disturbed the host has no threads.
  kAll,
  kAsRecorded,  // All, and without borrowed waits.
};

// Unpacks the run-length rows of a profile, and visits its instants in order.
void ForEachInstant(const Dataset& profile, const std::function<void(const Instant&)>& visit,
                    Samples samples = Samples::kUndisturbed);

// Packs samples into such rows again. They come in order of their instants.
class RunPacker {
 public:
  explicit RunPacker(const Profile& profile) : latest_(profile.threads.size()) {}

  void Add(Id instant, SampleRow sample);
  std::vector<SampleRow> Take() { return std::move(runs_); }

 private:
  std::vector<SampleRow> runs_;
  std::vector<std::optional<std::size_t>> latest_;  // By thread.
};

}  // namespace stackpoll
