#include "analysis/diff/diff.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "analysis/diff/row_changes.h"
#include "analysis/host/process_kinds.h"
#include "base/error.h"

namespace stackpoll {
namespace {

using DiffSide = LineMatcher::Side;

// Starting a program and noticing its end vary by about this much, however short it is.
constexpr double kLeastNoiseS = 0.01;
constexpr double kLeastNoiseOfRun = 0.005;

// For merged files, their mean duration.
double DurationOf(const Dataset& run) {
  return Seconds(Duration{run.run.duration_ns}) / static_cast<double>(run.Files().size());
}

std::set<std::string> ProgramsOf(const DiffInput& input, const AnalysisOptions& options) {
  std::set<std::string> programs;
  for (const Dataset& run : input.runs) {
    const ProcessKinds kinds = SortProcesses(run, OwnCode(run, options));
    programs.insert(kinds.names.begin(), kinds.names.end());
  }
  return programs;
}

std::vector<RunSections> Analyse(const DiffInput& input, const AnalysisOptions& options,
                                 const Selection& selection,
                                 const std::function<Sections(const Analysis&)>& divide) {
  std::vector<RunSections> runs;
  for (const Dataset& run : input.runs) {
    const Analysis analysis(run, options, selection);
    const double duration_s = DurationOf(analysis.profile());
    runs.push_back({divide(analysis), input.work_rate ? 1 / *input.work_rate : duration_s,
                    duration_s, analysis.report().samples, analysis.report().warnings});
  }
  return runs;
}

Diff::Side Summarize(const std::vector<RunSections>& runs) {
  Diff::Side side{.runs = std::ssize(runs)};
  for (const RunSections& run : runs) {
    side.samples += run.samples;
    side.duration_s += run.duration_s / static_cast<double>(runs.size());
    side.seconds += run.seconds / static_cast<double>(runs.size());
  }
  return side;
}

void AddWarnings(const std::vector<RunSections>& runs, std::string_view prefix, Diff& diff) {
  std::set<std::string> earlier;
  for (const RunSections& run : runs) {
    for (const Warning& warning : run.warnings) {
      if (!earlier.contains(warning.code)) diff.warnings.push_back(warning.Prefixed(prefix));
    }
    for (const Warning& warning : run.warnings) earlier.insert(warning.code);
  }
}

// Returns whether all are whole runs.
bool CheckRuns(const DiffInput& before, const DiffInput& after, Diff& diff) {
  std::set<bool> whole;
  std::set<std::int64_t> statuses;
  for (const DiffInput* side : {&before, &after}) {
    for (const Dataset& run : side->runs) {
      whole.insert(run.run.whole);
      if (run.run.exit_status) statuses.insert(*run.run.exit_status);
    }
  }
  if (whole.size() > 1 && !diff.per_unit)
    NoteBlindSpot(
        "only some of the profiles hold a run from its start to its exit, so times are not "
        "compared; record all with `record -- COMMAND`, and without -n or -d",
        diff);
  if (statuses.size() > 1)
    NoteBlindSpot(
        fmt::format("the runs exited with {} and with {}, so they may not have done the same work",
                    *statuses.begin(), *statuses.rbegin()),
        diff);
  return !whole.contains(false);
}

Estimate RatioOfTimes(const std::vector<RunSections>& before, const std::vector<RunSections>& after,
                      const Diff& diff, const Estimator& estimator) {
  // One rate stands for all of a side's runs, so their number says nothing about its noise.
  if (diff.per_unit)
    return RatioBetween(std::array{diff.before.seconds}, std::array{diff.after.seconds}, 0,
                        estimator);
  std::array<std::vector<double>, 2> times;
  for (const RunSections& run : before) times[0].push_back(run.seconds);
  for (const RunSections& run : after) times[1].push_back(run.seconds);
  return RatioBetween(
      times[0], times[1],
      std::max(kLeastNoiseOfRun, kLeastNoiseS / std::max(diff.before.seconds, kLeastNoiseS)),
      estimator);
}

}  // namespace

Diff Compare(DiffInput before, DiffInput after, const AnalysisOptions& options,
             const Selection& selection) {
  std::vector<const Profile*> all;
  for (const DiffInput* side : {&before, &after}) {
    for (const Dataset& run : side->runs) all.push_back(&run);
  }
  RequireMatches(selection, all);
  const LineMatcher lines(before.runs, after.runs);
  FunctionMatcher functions;
  for (const Profile* run : all) functions.Add(*run);
  const std::array programs = {ProgramsOf(before, options), ProgramsOf(after, options)};
  const auto analyse = [&](const AnalysisOptions& how) {
    const auto of = [&](const DiffInput& input, DiffSide side) {
      return Analyse(input, how, selection, [&](const Analysis& one) {
        return SectionsOf(one, lines, functions, side,
                          programs.at(side == DiffSide::kBefore ? 1 : 0));
      });
    };
    return BothSides{of(before, DiffSide::kBefore), of(after, DiffSide::kAfter)};
  };

  const BothSides plain = analyse(options);
  Diff diff{.before = Summarize(plain[0]),
            .after = Summarize(plain[1]),
            .confidence = options.confidence,
            .per_unit = before.work_rate.has_value(),
            .knows_noise = !before.work_rate && all.size() >= kRunsToKnowNoise,
            .selects = !selection.focus.empty() || !selection.ignore.empty() ||
                       !selection.states.empty() || !selection.threads.empty()};
  AddWarnings(plain[0], "before: ", diff);
  AddWarnings(plain[1], "after: ", diff);
  if (std::ranges::none_of(after.runs, [&](auto& run) { return MatchesAny(selection, run); }))
    NoteBlindSpot("the later side has nothing that is selected; if it was renamed, give both names",
                  diff);
  // The ratio and the rows share the chance of a false alarm.
  Estimator estimator(options.confidence, options.method);
  if ((CheckRuns(before, after, diff) && !selection.has_times()) || diff.per_unit) {
    estimator = estimator.Simultaneous(2);
    diff.time = RatioOfTimes(plain[0], plain[1], diff, estimator);
  }
  if (lines.lacks_source()) {
    diff.warnings.push_back({"no-source",
                             "a profile has no source text, so lines are matched by "
                             "their numbers, which an edit moves; record where the source files "
                             "are, and without --no-source"});
  }
  RowChanges rows(plain, diff);
  if (rows.size() == 0) {
    throw Error("the two profiles have no threads or GPUs with samples in common",
                "compare two recordings of one program");
  }
  const Estimator together = estimator.Simultaneous(static_cast<double>(rows.size()));
  AnalysisOptions corrected = options;
  corrected.confidence = together.confidence();
  corrected.method = together.method();
  std::move(rows).AddTo(diff, analyse(corrected), estimator);
  return diff;
}

}  // namespace stackpoll
