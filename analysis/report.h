// What a profile says, as numbers with intervals. Every view and format is drawn from this.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/gpu/gpu_report.h"
#include "analysis/verdict/verdict_report.h"

namespace stackpoll {

// What one row of a report's `lines` stands for.
enum class Grain {
  kLine,
  kSourceLine,  // Whichever functions it is in.
  kFile,
  kModule,
};

struct AnalysisOptions {
  double confidence = 0.95;
  IntervalMethod method = IntervalMethod::kWilson;
  bool all_frames = false;
  std::vector<std::string> own_globs;
  std::vector<std::string> library_globs;
  Grain grain = Grain::kLine;
  bool split_threads = false;  // Each thread is a group.
};

struct FunctionShare {
  std::string function;
  std::string module;
  Share total;
  Share self;
  std::string file;  // These two are where it is defined.
  std::int64_t line = 0;
  std::string qualifier;  // As in Function.
};

struct GroupReport {
  Id id = 0;  // Of its ThreadGroup.
  std::string name;
  std::string entry;  // The function that its threads start in.
  std::vector<Id> processes;
  std::string
      program;  // The name of those processes, if the profile has other kinds of process too.
  bool of_first_kind = true;
  bool main = false;
  std::int64_t tid = 0;  // Of its first thread.
  bool runs_python = false;
  bool idle = false;
  bool helper = false;    // It runs library code only, in a program that has code of its own.
  bool is_inner = false;  // It is a runtime's own, and works for the lines that wait for it.
  std::int64_t threads = 0;
  std::int64_t samples = 0;
  std::int64_t thread_samples = 0;
  std::int64_t active_instants = 0;  // At which some thread did anything but block.
  Trials trials;
  double uncertain_samples = 0;  // Of `thread_samples`.
  double blurred_samples = 0;    // The same, for the time around sleeps.
  double samples_in_doubt() const { return uncertain_samples + blurred_samples; }
  std::int64_t incomplete_stacks = 0;
  std::int64_t lineless_stacks = 0;  // Among those, the ones that may lack lines that are shown.
  std::int64_t cut_stacks = 0;       // Among the incomplete ones.
  std::int64_t unread_stacks = 0;    // Likewise; they have no frame at all.
  std::vector<NamedShare> states;
  std::vector<NamedShare> blocked_by;  // By the names of kWaitKinds.
  std::vector<NamedShare> waits_on;    // By the nouns of the pools that it waits for.
  std::optional<Share> importing;      // Python's modules.
  Share system;                        // The part of the state `cpu` that is in the kernel.
  std::optional<Share> in_faults;      // The part of that which page faults take, if it is known.
  std::map<std::string, Spread> state_spreads;
  std::vector<LineShare> lines;
  std::vector<FunctionShare> functions;
  std::vector<NamedShare> ranges;  // NVTX's.
  TorchShares torch;

  // The one that most of `waits_on` is part of.
  std::string_view StateOfPoolWaits() const {
    const double blocked = StateShare(state::kBlocked).fraction;
    return !waits_on.empty() && waits_on[0].share.fraction > blocked &&
                   StateShare(state::kLoopIdle).fraction > blocked
               ? state::kLoopIdle
               : state::kBlocked;
  }

  Share StateShare(std::string_view state) const {
    const auto found = std::ranges::find(states, state, &NamedShare::name);
    return found != states.end() ? found->share : Share{.high = 0};
  }
};

// One process's page faults and resident memory, from its first reading to its last.
struct ProcessUsage {
  double seconds = 0;
  double faults = 0;
  double major_faults = 0;
  std::int64_t start_bytes = 0;
  std::int64_t peak_bytes = 0;
  std::int64_t end_bytes = 0;
  double growing_s = 0;  // From a tenth of its growth to nine tenths.
  // The lines that touched the pages by which it grew, with their shares of those. Empty if that
  // cannot be told.
  std::vector<LineShare> growth;

  double PerSecond(double count) const { return seconds > 0 ? count / seconds : 0; }
  // By enough to speak of.
  bool grows() const {
    return peak_bytes - start_bytes > std::max<std::int64_t>(64 << 20, start_bytes / 10);
  }
};

// Where asyncio's tasks wait, as shares of the time of all of them.
struct TaskReport {
  double mean_count = 0;  // In all processes together.
  std::vector<LineShare> lines;
  std::optional<LineShare> top;  // The line of the user's at which they wait most.
};

// A host function or a GPU operation, as a share of the instants at which it was under way.
struct RunShare {
  std::string name;
  std::string module;
  Id gpu = kNoId;
  Share total;
  Share self;
  std::string file;  // These three are as in FunctionShare.
  std::int64_t line = 0;
  std::string qualifier;
};

struct Report {
  RunRow run;
  std::int64_t files = 0;       // How many were merged; 0 for a single file.
  std::int64_t longest_ns = 0;  // The longest of their durations; `run` has the sum.
  std::int64_t samples = 0;
  std::int64_t host_samples = 0;  // Of those, the ones that the GPU agent did not disturb.
  std::int64_t late = 0;
  std::int64_t uncertain = 0;  // Instants that are not late, but have an uncertain sample.
  double confidence = 0;
  std::vector<Warning> warnings;
  std::vector<ProcessRow> processes;
  std::map<Id, ProcessUsage> usage;  // By process.
  std::vector<GroupReport> groups;
  TaskReport tasks;
  std::vector<GpuReport> gpus;
  std::vector<RunShare> whole_run;
  std::optional<Verdict> verdict;
  std::string selection;  // In words; empty for the whole profile.
  std::map<std::pair<std::string, std::int64_t>, std::string> sources;

  // By id: the groups that a view holds, or else null.
  std::vector<const GroupReport*> GroupsInView(bool with_idle) const {
    std::vector<const GroupReport*> in_view(groups.size());
    for (const GroupReport& group : groups) {
      if (with_idle || !group.idle) in_view[Index(group.id)] = &group;
    }
    return in_view;
  }

  const GroupReport& GroupOf(const Party& party) const {
    return *std::ranges::find(groups, party.group, &GroupReport::id);
  }

  // Null for a copy.
  const KernelReport* KernelOf(Id operation) const {
    for (const GpuReport& gpu : gpus) {
      const auto kernel = std::ranges::find(gpu.kernels, operation, &KernelReport::operation);
      if (kernel != gpu.kernels.end()) return &*kernel;
    }
    return nullptr;
  }

  // That of a kernel, and for anything else the name itself.
  std::string_view LabelOf(std::string_view name) const {
    for (const GpuReport& gpu : gpus) {
      const auto kernel = std::ranges::find(gpu.kernels, name, &KernelReport::name);
      if (kernel != gpu.kernels.end()) return kernel->label;
    }
    return name;
  }

  // Empty if it was not saved.
  std::string_view SourceOf(const Place& place) const {
    const auto source = sources.find({place.file, place.line});
    return source != sources.end() ? std::string_view{source->second} : "";
  }
};

}  // namespace stackpoll
