#include "analysis/selection.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "analysis/borrowed_waits.h"
#include "analysis/gpu/unlike_traces.h"
#include "analysis/instants.h"
#include "analysis/names/names.h"
#include "analysis/names/patterns.h"
#include "analysis/window.h"
#include "base/error.h"
#include "base/sort_unique.h"
#include "base/text.h"

namespace stackpoll {
namespace {

// Which stacks, GPU operations and launches hold a frame or range that one of the patterns names.
class PatternHits {
 public:
  PatternHits(const Profile& profile, const std::vector<std::string>& patterns) {
    const auto any = [&](const auto& fits) { return std::ranges::any_of(patterns, fits); };
    std::vector<bool> frames;
    frames.reserve(profile.frames.size());
    for (const FrameRow& frame : profile.frames) {
      frames.push_back(any([&](const std::string& pattern) {
        return NamesFunction(pattern, frame.function) || NamesPath(pattern, frame.file) ||
               NamesPath(pattern, frame.module) || NamesTorch(pattern, frame) ||
               (frame.line > 0 && NamesPath(pattern, fmt::format("{}:{}", frame.file, frame.line)));
      }));
    }
    for (const StackRow& stack : profile.stacks) {
      stacks_.push_back(frames[Index(stack.frame)] || HasStack(stack.caller));
    }
    for (const OperationRow& operation : profile.operations) {
      if (any([&](const std::string& pattern) { return NamesFunction(pattern, operation.name); })) {
        operations_.insert(operation.id);
      }
    }
    for (const PcSampleRow& sample : profile.pc_samples) {
      if (HasStack(sample.stack)) operations_.insert(sample.operation);
    }
    for (const RangeRow& range : profile.ranges) {
      if (any([&](const std::string& pattern) { return NamesWhole(pattern, range.name); })) {
        ranges_.insert(range.id);
      }
    }
    for (const RangeLaunchRow& row : profile.range_launches) {
      if (ranges_.contains(row.range_id)) launches_.insert(row.launch);
    }
  }

  bool HasStack(Id stack) const { return stack != kNoId && stacks_[Index(stack)]; }
  bool HasOperation(Id operation) const { return operations_.contains(operation); }
  bool Has(const Observation& thread) const {
    return HasStack(thread.stack) ||
           std::ranges::any_of(thread.ranges,
                               [this](auto& r) { return ranges_.contains(r.range_id); }) ||
           std::ranges::any_of(thread.WaitsFor(), [this](Id id) { return HasOperation(id); });
  }
  bool Has(const LaunchRow& launch) const {
    return HasStack(launch.stack) || launches_.contains(launch.id);
  }
  bool empty() const {
    return operations_.empty() && ranges_.empty() && std::ranges::count(stacks_, true) == 0;
  }

 private:
  std::vector<bool> stacks_;
  std::set<Id> operations_;
  std::set<Id> ranges_;
  std::set<Id> launches_;  // In one of those ranges.
};

bool NamesThread(const std::string& pattern, const ThreadRow& thread) {
  return NamesWhole(pattern, thread.name) || pattern == WithoutNumber(thread.name) ||
         pattern == std::to_string(thread.tid) ||
         ((pattern == "main" || pattern == "MainThread") && thread.main);
}

void KeepThreads(Dataset& profile, const std::vector<std::string>& patterns) {
  std::vector<bool> kept;
  kept.reserve(profile.threads.size());
  std::set<std::int64_t> tids;
  for (const ThreadRow& thread : profile.threads) {
    kept.push_back(std::ranges::any_of(
        patterns, [&](const std::string& p) { return NamesThread(p, thread); }));
    if (kept.back()) tids.insert(thread.tid);
  }
  for (const LaunchRow& launch : profile.launches) {
    if (!tids.contains(launch.tid)) profile.filtered_launches.insert(launch.id);
  }
  std::erase_if(profile.samples, [&](const SampleRow& row) { return !kept[Index(row.thread)]; });
}

// The others become one nameless operation, so that the GPU stays as busy as it was.
void KeepOperations(Dataset& profile, const std::set<Id>& kept) {
  const Id rest = std::ssize(profile.operations);
  profile.operations.push_back({rest, std::string{kFilteredOut}, "work that is filtered out"});
  const auto merge = [&](auto& rows) {
    for (auto& row : rows) {
      const bool separate =
          profile.operations[Index(row.operation)].kind == operation_kind::kFunction;
      if (!separate && !kept.contains(row.operation)) row.operation = rest;
    }
  };
  const auto merge_sorted = [&](auto& rows) {
    merge(rows);
    SortUnique(rows);
  };
  for (ActivityRow& row : profile.activity) {
    if (!kept.contains(row.operation)) row.memory = 0;
  }
  merge_sorted(profile.activity);
  merge_sorted(profile.thread_activity);
  merge(profile.batch_times);
  merge(profile.pc_samples);
  merge(profile.work);
  merge(profile.kernel_runs);
  for (auto& [sample, operations] : profile.borrowed_waits) {
    std::ranges::replace_if(
        operations, [&](Id id) { return !kept.contains(id); }, rest);
    SortUnique(operations);
  }
}

// Adds the operations that the launches in focus have queued to `operations`.
void FilterLaunches(Dataset& profile, const PatternHits* focus, const PatternHits& ignore,
                    std::set<Id>& operations) {
  std::vector<bool> in_focus(profile.launches.size(), focus == nullptr);
  for (const WorkRow& row : profile.work) {
    if (focus == nullptr || row.launch == kNoId) continue;
    const LaunchRow& launch = profile.launches[Index(row.launch)];
    if (!focus->Has(launch) && !focus->HasOperation(row.operation)) continue;
    in_focus[Index(launch.id)] = true;
    if (!ignore.Has(launch) && !ignore.HasOperation(row.operation))
      operations.insert(row.operation);
  }
  for (const LaunchRow& launch : profile.launches) {
    if (!in_focus[Index(launch.id)] || ignore.Has(launch))
      profile.filtered_launches.insert(launch.id);
  }
}

void Filter(Dataset& profile, const Selection& selection) {
  const PatternHits focus(profile, selection.focus);
  const PatternHits ignore(profile, selection.ignore);
  std::set<Id> operations;
  for (const OperationRow& operation : profile.operations) {
    if ((selection.focus.empty() || focus.HasOperation(operation.id)) &&
        !ignore.HasOperation(operation.id)) {
      operations.insert(operation.id);
    }
  }
  // What a thread waits for changes within a run of samples, so the runs are made anew.
  RunPacker runs(profile);
  ForEachInstant(
      profile,
      [&](const Instant& instant) {
        for (const Observation& thread : instant.threads) {
          const bool kept = (selection.focus.empty() || focus.Has(thread)) && !ignore.Has(thread) &&
                            (selection.states.empty() || IsOneOf(thread.state, selection.states));
          if (kept) operations.insert(thread.WaitsFor().begin(), thread.WaitsFor().end());
          SampleRow sample = *thread.run;
          if (!kept) sample.state = kFilteredOut;
          runs.Add(instant.id, std::move(sample));
        }
      },
      Samples::kAll);
  profile.samples = runs.Take();
  for (TaskRow& task : profile.tasks) {
    if ((!selection.focus.empty() && !focus.HasStack(task.stack)) || ignore.HasStack(task.stack))
      task.stack = kNoId;
  }
  FilterLaunches(profile, selection.focus.empty() ? nullptr : &focus, ignore, operations);
  KeepOperations(profile, operations);
}

}  // namespace

void RequireMatches(const Selection& selection, const std::vector<const Profile*>& profiles) {
  for (const std::string& pattern : selection.focus) {
    if (std::ranges::all_of(profiles,
                            [&](const Profile* p) { return PatternHits(*p, {pattern}).empty(); })) {
      throw Error(
          fmt::format("no sample has a function, file, module or range that is '{}'", pattern),
          "give a whole name or a glob such as '*solve*'; `--by function -v` lists them");
    }
  }
  for (const std::string& pattern : selection.threads) {
    const auto is_named = [&](const ThreadRow& thread) { return NamesThread(pattern, thread); };
    if (std::ranges::none_of(profiles, [&](const Profile* p) {
          return std::ranges::any_of(p->threads, is_named);
        })) {
      throw Error(fmt::format("no thread is '{}'", pattern),
                  "`stackpoll report --by thread --idle` lists their names and ids");
    }
  }
}

bool MatchesAny(const Selection& selection, const Profile& profile) {
  const auto names_a_thread = [&](const std::string& pattern) {
    return std::ranges::any_of(
        profile.threads, [&](const ThreadRow& thread) { return NamesThread(pattern, thread); });
  };
  return (selection.focus.empty() || !PatternHits(profile, selection.focus).empty()) &&
         (selection.threads.empty() || std::ranges::any_of(selection.threads, names_a_thread));
}

bool IsFiltered(const Dataset& profile) {
  return !profile.operations.empty() && profile.operations.back().kind == kFilteredOut;
}

Dataset Select(Dataset profile, const Selection& selection) {
  // A Merger has done this to each of its parts.
  if (selection.has_times() && profile.parts.empty()) {
    const double seconds = Seconds(Duration{profile.run.duration_ns + profile.run.paused_ns});
    KeepWindow(profile, selection);
    if (profile.instants.empty()) {
      throw Error("no sample lies between --from and --to",
                  fmt::format("give times within the recording's {:.3f} s", seconds));
    }
  }
  SetAsideUnlikeTraces(profile);
  BorrowWaits(profile);
  if (!selection.threads.empty() || !selection.states.empty()) profile.tasks.clear();
  if (!selection.threads.empty()) KeepThreads(profile, selection.threads);
  if (!selection.focus.empty() || !selection.ignore.empty() || !selection.states.empty())
    Filter(profile, selection);
  return profile;
}

std::string Describe(const Selection& selection) {
  std::vector<std::string> parts;
  const auto add = [&](std::string_view words, const std::vector<std::string>& names) {
    if (!names.empty()) parts.push_back(fmt::format("{} {}", words, fmt::join(names, " or ")));
  };
  if (selection.from) parts.push_back(fmt::format("from {:g} s", Seconds(*selection.from)));
  if (selection.to) parts.push_back(fmt::format("until {:g} s", Seconds(*selection.to)));
  add("thread", selection.threads);
  add("state", selection.states);
  add("stacks with", selection.focus);
  add("stacks without", selection.ignore);
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace stackpoll
