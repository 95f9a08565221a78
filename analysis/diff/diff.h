// What changed between two profiles. docs/design/statistics.md has the method.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/report.h"
#include "analysis/selection.h"

namespace stackpoll {

struct DiffRow {
  std::string group;        // A thread group's name, or "GPU 0".
  std::string group_label;  // As text shows it.
  bool on_gpu = false;
  // As it is in the later profile, if it is there. A function or kernel has no file or line.
  Place place;
  std::string module;  // Of a function.
  std::string kernel;  // Of a line in one.
  std::string source;
  std::int64_t line_before = 0;
  bool added = false;  // Only the later profile has it.
  bool removed = false;

  Share before;
  Share after;
  Estimate change;  // Its interval holds at once with those of all other rows.
  // For two whole runs: the time that the shares stand for.
  struct Times {
    Estimate before;
    Estimate after;
    Estimate change;
  };
  std::optional<Times> seconds;

  bool significant() const { return change.low > 0 || change.high < 0; }
};

struct Diff {
  struct Run {
    std::int64_t samples = 0;
    double duration_s = 0;
  };
  Run before;
  Run after;
  double confidence = 0;
  bool whole = false;
  std::int64_t uncompared = 0;  // Groups and GPUs that only one profile has.
  std::vector<Warning> warnings;
  // Each in order of the size of the change.
  std::vector<DiffRow> lines;
  std::vector<DiffRow> functions;
  std::vector<DiffRow> kernels;

  std::size_t size() const { return lines.size() + functions.size() + kernels.size(); }
};

// Throws Error if the two have nothing to compare.
Diff Compare(Dataset before, Dataset after, const AnalysisOptions& options,
             const Selection& selection = {});

// The row with the most certain rise, if its lower bound is over `fraction`. An added line may be
// an edit of lines that were removed from its function, so it has to exceed their share.
const DiffRow* FindRiseAbove(const Diff& diff, double fraction);

}  // namespace stackpoll
