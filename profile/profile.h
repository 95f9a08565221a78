// The data model: one struct for each table of the file. docs/profile-format.md describes them.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "profile/gpu_rows.h"
#include "profile/readings.h"
#include "profile/standstill.h"
#include "profile/thread_states.h"
#include "profile/warning.h"

namespace stackpoll {

struct RunRow {
  std::string version;              // Of the stackpoll that wrote the file.
  std::int64_t started_unix_s = 0;  // Written for users' SQL. Read `started_unix_ns` instead.
  std::int64_t started_unix_ns = 0;
  std::int64_t duration_ns = 0;  // Without the pauses.
  std::int64_t paused_ns = 0;
  std::int64_t missed = 0;
  bool finished = false;  // False if the profiler was killed, or is still writing.
  bool whole = false;     // It holds a launched command from its start to its exit.
  std::optional<std::int64_t> exit_status;  // Of such a command, as a shell reports it.
};

struct ProcessRow {
  Id id = 0;
  std::int64_t pid = 0;
  std::string host;
  std::optional<std::int64_t> rank;
  std::string command;
  std::string engine;
  std::optional<Id> parent;           // A lower id. None for a process that the user named.
  std::optional<std::int64_t> ranks;  // How many its launcher has started.
  std::optional<std::int64_t> cores;  // How many its affinity allows.
  std::optional<std::int64_t> quota_millicores;
};

struct ThreadRow {
  Id id = 0;
  Id process = 0;
  std::int64_t tid = 0;
  std::string name;
  bool main = false;
  bool profiler = false;  // The agent's or CUPTI's own.
};

struct FrameRow {
  Id id = 0;
  std::string module;    // Empty for GPU code and generated code.
  std::string function;  // Empty or 0 where unknown, here and below.
  std::string file;
  std::int64_t line = 0;
  std::int64_t address = 0;  // Of the function in its module, if it has no name.
  bool inlined = false;
  bool cuda_call = false;  // An entry point of the CUDA runtime or driver.
  bool python = false;     // Then `module` is the interpreter.
  std::string layer;       // The nn.Module that it calls, as "Net.blocks.7".
  // Where the function is defined. The file is empty if it is `file`.
  std::string function_file;
  std::int64_t function_line = 0;

  auto operator<=>(const FrameRow&) const = default;
};

// The function of a frame that stands for the work of Python's collector, below the line that set
// it off.
inline constexpr std::string_view kGarbageCollection = "[garbage collection]";
// The same for the wait of an event loop that has nothing to do.
inline constexpr std::string_view kIdleLoop = "[idle event loop]";

inline bool IsAddedLeaf(std::string_view function) {
  return function == kGarbageCollection || function == kIdleLoop;
}

// In frames, inlined calls included. A file with a deeper stack is refused.
inline constexpr int kDeepestStack = 1 << 15;

// Stacks form a tree: a stack is a frame called from a shorter stack, whose id is lower.
struct StackRow {
  Id id = 0;
  Id caller = kNoId;
  Id frame = 0;
};

struct InstantRow {
  Id id = 0;
  std::int64_t time_ns = 0;  // Since sampling started.
  std::int64_t lateness_ns = 0;
  std::int64_t queued_ns = 0;  // The part of the lateness that was spent waiting for a core.
  // Any of its samples may be wrong. Files before format 5 have this in place of the samples' own.
  bool uncertain = false;
  std::int64_t missed = 0;  // Since the instant before.
  bool disturbed = false;   // The GPU agent slowed the host, so it counts only for the GPU.

  // A timer that fires late on an idle core has nothing to do with the target, and in virtual
  // machines 100 µs of that is common. A wait for a core tends to end when the target sleeps.
  bool IsLate() const { return queued_ns > 50'000 || lateness_ns > 1'000'000; }
};

// One thread with the same stack and state at `count` consecutive instants.
struct SampleRow {
  Id thread = 0;
  Id first_instant = 0;
  std::int64_t count = 0;
  Id stack = kNoId;
  std::string state;
  bool complete = false;
  bool cut = false;         // It is incomplete because it is too deep.
  bool skidded = false;     // The stack was taken a little before or after its instant.
  bool uncertain = false;   // The thread may have had another stack.
  std::int64_t blur = 0;    // Time too near a sleep to place, in percent of one sample.
  std::string wait;         // If it is blocked: one of `wait_kind`, or empty if that is unknown.
  std::optional<Id> party;  // The thread that its system call names as the one to end the wait.
  std::optional<std::int64_t> in_kernel;  // 0 or 1, for a sample that the kernel's timer took.
  bool faulting = false;      // It was taking page faults. Not every such sample is marked.
  std::int64_t callback = 0;  // The same number throughout one callback of an event loop.

  // The part of one sample that could belong to another stack.
  double Blurred() const { return std::clamp(static_cast<double>(blur) / 100, 0.0, 1.0); }
  double InDoubt() const { return uncertain ? 1 : Blurred(); }
};

struct SourceRow {
  std::string file;
  std::int64_t line = 0;
  std::string text;
};

// A whole file in memory. ReadProfile() has checked that every id in it names a row.
struct Profile {
  RunRow run;
  bool has_thread_gpus = true;  // Files before format 3 do not say.
  bool marks_samples = true;    // Files before format 5 mark only instants as uncertain.
  std::vector<ProcessRow> processes;
  std::vector<ThreadRow> threads;
  std::vector<FrameRow> frames;
  std::vector<StackRow> stacks;
  std::vector<InstantRow> instants;
  std::vector<SampleRow> samples;
  std::vector<StandstillRow> standstills;
  std::vector<UsageRow> usage;
  std::vector<ThreadTimeRow> thread_times;
  std::vector<TaskRow> tasks;
  std::vector<GpuRow> gpus;
  std::vector<OperationRow> operations;
  std::vector<ActivityRow> activity;
  std::vector<ThreadActivityRow> thread_activity;
  std::vector<ThreadGpuRow> thread_gpus;
  std::vector<SlowCallRow> slow_calls;
  std::vector<LaunchRow> launches;
  std::vector<WorkRow> work;
  std::vector<RangeRow> ranges;
  std::vector<RangeSampleRow> range_samples;
  std::vector<RangeLaunchRow> range_launches;
  std::vector<BatchRow> batches;
  std::vector<BatchTimeRow> batch_times;
  std::vector<PcSampleRow> pc_samples;
  std::vector<KernelRunRow> kernel_runs;
  std::vector<DeviceRow> devices;
  std::vector<DeviceSampleRow> device_samples;
  std::vector<SourceRow> sources;
  std::vector<Warning> warnings;
};

// The frames of a stack, innermost first.
inline std::vector<const FrameRow*> FramesOf(const Profile& profile, Id stack) {
  std::vector<const FrameRow*> frames;
  for (; stack != kNoId; stack = profile.stacks[Index(stack)].caller) {
    frames.push_back(&profile.frames[Index(profile.stacks[Index(stack)].frame)]);
  }
  return frames;
}

}  // namespace stackpoll
