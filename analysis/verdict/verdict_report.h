// What a report concludes.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/shares.h"

namespace stackpoll {

// Whether a group's top line costs more than the runner-up, the largest line that is neither its
// caller nor its callee.
struct Lead {
  Place runner_up;
  bool significant = false;
  std::optional<double> samples_needed;  // To confirm a gap of the observed size.
};

// What the ranks that hold the others up spend more of their time on.
struct RankExcess {
  Place place;         // Empty for the collector, and for a wait for a core.
  std::string manner;  // A state, a kind of wait, or the name of one of those two causes.
  Share stragglers;
  Share others;
};

// Some of a group's processes wait for others, in MPI, NCCL or torch.distributed.
struct Imbalance {
  ProcessShare busiest;  // Both are of the time outside those waits.
  ProcessShare idlest;
  Estimate ratio;
  std::vector<Id> stragglers;
  std::vector<Id> others;
  RankExcess waits;
  std::vector<RankExcess> excesses;  // The largest first.
};

// Ranks that run other code than the rest of their job does.
struct RankStage {
  Id group = 0;  // Of a ThreadGroup.
  Share waits;   // For other ranks.
};

struct Dump;
inline constexpr std::string_view kStuck = "stuck";

namespace finding {
inline constexpr std::string_view kHiddenSync = "hidden-sync";
inline constexpr std::string_view kTinyKernels = "tiny-kernels";
inline constexpr std::string_view kFp32 = "fp32";
inline constexpr std::string_view kPageable = "pageable";
inline constexpr std::string_view kAllocation = "allocation";
inline constexpr std::string_view kBlockedLoop = "blocked-loop";
inline constexpr std::string_view kPageFaults = "page-faults";
inline constexpr std::string_view kMemoryGrowth = "memory-growth";
}  // namespace finding

// A known fault, with a known remedy.
struct Finding {
  std::string_view code;  // One of `finding`.
  Place place;            // Empty if no one line has most of it.
  // Of wall time for fp32 and pageable, of the growth for memory, and else of the group's time.
  Share share;
  double per_second = 0;          // Launches or page faults; 0 if they were not counted.
  double longest_s = 0;           // For which it has blocked a loop.
  bool with_other_lines = false;  // They took much of that stretch.
  Id group = kNoId;               // Whose loop or faults these are.
  Id process = kNoId;             // Whose memory or faults these are.
};

struct Verdict {
  std::size_t group = 0;  // The one of `groups` that it is about.
  // "stuck", "imbalance", or one of the names of `causes` if the intervals show that it is the
  // bottleneck.
  std::string bound_by;
  std::vector<NamedShare> causes;     // Of the group's time.
  std::shared_ptr<const Dump> stuck;  // Of the recording's end.
  std::optional<Imbalance> imbalance;
  std::vector<RankStage> stages;             // The first is the group's own.
  std::optional<std::size_t> saturated_gpu;  // If that is the evidence.
  std::optional<std::size_t> starved_gpu;
  bool is_fallback = false;  // The main thread only waits, and this group has the most to do.
  std::optional<std::size_t> polled;  // A group that works while this one sleeps.
  bool loop_is_idle = false;          // The group runs an event loop, which mostly waits.
  Share gpu_waits;                    // For anything on a GPU.
  // Where the group's time ends up: a line of its own, of a thread that it waits for, or of a
  // kernel; else a line that launches a kernel, or that kernel or copy. None under a filter.
  std::optional<LineShare> top_line;
  // From a line of the group to `top_line`, if that is on the host. The first has no link.
  std::vector<Party> chain;
  std::optional<LineShare> inside;  // Where most of the top line's time is, in a library.
  bool in_library = false;          // The top line is not the user's.
  std::optional<Place> caller;      // Of a library's line among those two.
  // If it is on the GPU, `top_line` is a share of wall time, and is in this kernel, copy or
  // operator, or launches it.
  std::optional<NamedShare> operation;
  bool launches_operation = false;
  // The next largest, as far as the intervals do not show them to be smaller.
  std::vector<std::string> rival_operations;
  Id kernel = kNoId;  // The operation that is that kernel, or the largest of that operator.
  // Not for several threads, where one straggler can hold up all the others.
  std::optional<Estimate> gain;
  bool gain_meets_gpu = false;  // It is what the GPU's idle time allows.
  std::optional<Lead> lead;
  std::vector<Finding> findings;
  std::optional<NamedShare> heavy_layer;  // Of wall time on a GPU, or else of the group's time.
  std::vector<NamedShare> layer_kinds;    // On the host, where launches set the pace.

  const Finding* Found(std::string_view code) const {
    const auto found = std::ranges::find(findings, code, &Finding::code);
    return found != findings.end() ? &*found : nullptr;
  }
};

}  // namespace stackpoll
