// The rows that hold what was seen of GPUs. docs/profile-format.md describes them.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>

#include "profile/id.h"

namespace stackpoll {

namespace operation_kind {
inline constexpr std::string_view kKernel = "kernel";
inline constexpr std::string_view kCopy = "copy";
// A separately compiled device function: it has PC samples, but no place on the timeline.
inline constexpr std::string_view kFunction = "function";
}  // namespace operation_kind

namespace gpu_level {
inline constexpr std::string_view kDevice = "device";
inline constexpr std::string_view kKernels = "kernels";
inline constexpr std::string_view kLines = "lines";
}  // namespace gpu_level

struct GpuRow {
  Id id = 0;
  Id process = 0;
  std::string name;
  std::string uuid;
  std::string level;  // One of `gpu_level`.
  // An instant without activity is idle if it is within these times, and unknown otherwise.
  std::int64_t known_from_ns = 0;
  std::int64_t known_until_ns = 0;
  // The agent's stage, if that was not all of the recording.
  std::optional<std::int64_t> traced_from_ns;
  std::optional<std::int64_t> traced_until_ns;
  std::int64_t multiprocessors = 0;
  std::int64_t warps_per_sm = 0;
};

struct OperationRow {
  Id id = 0;
  std::string kind;
  std::string name;
};

// The host's side of a copy.
namespace host_memory {
inline constexpr std::int64_t kPinned = 1;
inline constexpr std::int64_t kPageable = 2;
}  // namespace host_memory

// The operation was running on the GPU at the instant.
struct ActivityRow {
  Id instant = 0;
  Id gpu = 0;
  Id operation = 0;
  std::int64_t memory = 0;  // One of `host_memory`, or 0.

  auto operator<=>(const ActivityRow&) const = default;
};

// For a skidded sample in a CUDA call: the operation was running when its stack was taken.
struct ThreadActivityRow {
  Id instant = 0;
  Id thread = 0;
  Id operation = 0;

  auto operator<=>(const ThreadActivityRow&) const = default;
};

// For any skidded sample: the GPU was busy when its stack was taken.
struct ThreadGpuRow {
  Id instant = 0;
  Id thread = 0;
  Id gpu = 0;

  auto operator<=>(const ThreadGpuRow&) const = default;
};

// A call that queued GPU work, and was picked at random to have its stack taken.
struct LaunchRow {
  Id id = 0;
  std::int64_t tid = 0;
  Id stack = kNoId;
  std::int64_t chance = 0;  // Its probability of being picked, out of kCertain.

  static constexpr std::int64_t kCertain = 1'000'000'000'000;
};

// How long GPU work of one kind ran within one slot of time. Rows that are alike add up.
struct WorkRow {
  std::int64_t begin_ns = 0;  // Of the slot.
  Id gpu = 0;
  Id operation = 0;
  std::int64_t size = 0;  // Each execution took under 4^size nanoseconds.
  bool in_graph = false;
  Id launch = kNoId;  // None for all that was queued by calls that were not picked.
  std::int64_t ns = 0;

  static constexpr std::int64_t kSlotNs = 250'000'000;
  auto operator<=>(const WorkRow&) const = default;
};

// The name of NVTX ranges.
struct RangeRow {
  Id id = 0;
  std::string name;
};

// The thread was in the range when its stack for that instant was taken.
struct RangeSampleRow {
  Id instant = 0;
  std::int64_t tid = 0;
  Id range_id = 0;

  auto operator<=>(const RangeSampleRow&) const = default;
};

struct RangeLaunchRow {
  Id launch = 0;
  Id range_id = 0;
};

// At the instant, the thread was inside a launch or copy call that took unusually long.
struct SlowCallRow {
  Id instant = 0;
  std::int64_t tid = 0;

  auto operator<=>(const SlowCallRow&) const = default;
};

// One delivery of PC samples.
struct BatchRow {
  Id id = 0;
  Id gpu = 0;
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::int64_t total = 0;
  std::int64_t dropped = 0;
  std::int64_t non_user = 0;
};

// How long a kernel ran during a batch. Rows for the same pair add up.
struct BatchTimeRow {
  Id batch = 0;
  Id operation = 0;
  std::int64_t traced_ns = 0;
  // How much of that time the batch's samples may misattribute: they count busy SMs and not time,
  // continue outside --range, and may lack a PC.
  std::int64_t blurred_ns = 0;
};

// What an instruction does, as far as findings and rates need to know.
namespace instruction_kind {
inline constexpr std::string_view kGlobal = "global";  // Loads and stores, here and below.
inline constexpr std::string_view kLocal = "local";
inline constexpr std::string_view kShared = "shared";
inline constexpr std::string_view kAtomic = "atomic";
inline constexpr std::string_view kFp32 = "fp32";  // Additions and multiplications.
inline constexpr std::string_view kFma32 = "fma32";
inline constexpr std::string_view kFp64 = "fp64";
inline constexpr std::string_view kFma64 = "fma64";
inline constexpr std::string_view kWidening = "f2f64";  // Converts between float and double.
inline constexpr std::string_view kOther = "other";
}  // namespace instruction_kind

struct PcSampleRow {
  Id batch = 0;
  Id operation = 0;  // The kernel, or a separately compiled device function in its place.
  Id stack = 0;
  std::string stall;
  std::int64_t count = 0;
  std::int64_t not_issued = 0;  // Of those, taken while no warp of the scheduler issued.
  // The stack of the instruction that these wait for, or else their own. None if the code could not
  // be decoded.
  std::optional<Id> cause;
  std::string instruction;  // Of that one: an `instruction_kind`.
  bool ambiguous = false;   // They are its part of samples that may wait for other lines too.
};

// Parts of a whole are stored in millionths.
inline std::int64_t ToMillionths(double part) {
  return part > 0 ? std::llround(1e6 * std::min(part, 1.0)) : 0;
}
inline double FromMillionths(std::int64_t stored) {
  return std::clamp(static_cast<double>(stored) / 1e6, 0.0, 1.0);
}
inline constexpr std::int64_t kUnmeasured = -1;

// Means over some time, from the hardware's counters. All but the last two are parts of the peak.
struct GpuMeters {
  std::int64_t memory = kUnmeasured;  // DRAM's bandwidth.
  std::int64_t l2 = kUnmeasured;
  std::int64_t l1 = kUnmeasured;       // With shared memory.
  std::int64_t compute = kUnmeasured;  // The busiest unit of the SMs.
  std::int64_t tensor = kUnmeasured;
  std::int64_t issue = kUnmeasured;  // Instructions of warps.
  std::int64_t lanes = kUnmeasured;  // Those of threads: the same, if no thread of a warp sits out.
  std::int64_t accesses =
      kUnmeasured;  // Instructions for L1, which serves each in one turn or more.
  std::int64_t bytes_per_s = kUnmeasured;         // To and from DRAM.
  std::int64_t instructions_per_s = kUnmeasured;  // Of threads.
};
using GpuMeter = std::int64_t GpuMeters::*;
inline constexpr auto kGpuMeters = std::to_array<GpuMeter>(
    {&GpuMeters::memory, &GpuMeters::l2, &GpuMeters::l1, &GpuMeters::compute, &GpuMeters::tensor,
     &GpuMeters::issue, &GpuMeters::lanes, &GpuMeters::accesses, &GpuMeters::bytes_per_s,
     &GpuMeters::instructions_per_s});

// What an SM has too little of, to hold more blocks of a kernel.
namespace scarce {
inline constexpr std::string_view kWarps = "warps";
inline constexpr std::string_view kRegisters = "registers";
inline constexpr std::string_view kSharedMemory = "shared_memory";
inline constexpr std::string_view kBlocks = "blocks";
}  // namespace scarce

// Grids are of about one size if this is the same: within a factor of four.
inline int GridMagnitude(double blocks) { return std::ilogb(std::clamp(blocks, 1.0, 4e9)) / 2; }

// Launches of one kernel in up to half a second, with equal blocks and grids of about one size. The
// meters are means over `alone_ns`.
struct KernelRunRow : GpuMeters {
  std::int64_t begin_ns = 0;  // Of the first.
  std::int64_t end_ns = 0;    // Of the last.
  Id gpu = 0;
  Id operation = 0;
  std::int64_t launches = 0;
  std::int64_t ns = 0;
  std::int64_t grid_x = 0, grid_y = 0, grid_z = 0;  // Of the first.
  std::int64_t block_x = 0, block_y = 0, block_z = 0;
  std::int64_t registers = 0;
  std::int64_t shared_bytes = 0;   // Of a block.
  std::int64_t local_bytes = 0;    // Of a thread; 0 too until its cubin is known.
  std::int64_t blocks_per_sm = 0;  // As many as fit; 0 if that is unknown.
  std::string scarce;              // One of `scarce`, or empty.
  std::int64_t metered_ns = 0;     // Of `ns`, while counters were sampled.
  std::int64_t alone_ns = 0;       // Of that, in samples that saw no other work.
};

// From the most telling to the least.
namespace device_source {
inline constexpr std::string_view kCounters = "counters";  // PM sampling.
inline constexpr std::string_view kGpm = "gpm";
inline constexpr std::string_view kLoad = "load";
}  // namespace device_source

// A card counts as shared if other processes keep it busy for more than this.
inline constexpr double kSharedFrom = 0.02;

// The whole card over about a fifth of a second, by one source. The members after `launches_per_s`
// come with the two sources of NVML.
struct DeviceRow : GpuMeters {
  Id gpu = 0;
  std::int64_t begin_ns = 0;
  std::int64_t ns = 0;
  std::string source;
  std::int64_t busy = kUnmeasured;  // With kernels or graphics.
  std::int64_t launches_per_s = kUnmeasured;
  std::int64_t others = kUnmeasured;  // Busy with the work of other processes.
  std::int64_t power = kUnmeasured;   // The clock was held back by that.
  std::int64_t heat = kUnmeasured;
  std::int64_t clock_mhz = kUnmeasured;
  std::int64_t top_clock_mhz = kUnmeasured;
  std::int64_t memory_bytes = kUnmeasured;  // Of the process.
};

// What the counters say of an instant that was not traced. They give the busy part p of some time
// around it, and `busy` is drawn with that probability.
struct DeviceSampleRow {
  Id instant = 0;
  Id gpu = 0;
  bool busy = false;
  std::int64_t blur = 0;  // p(1 − p): how much of that time may be put with the wrong host line.

  auto operator<=>(const DeviceSampleRow&) const = default;
};

}  // namespace stackpoll
