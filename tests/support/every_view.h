#pragma once

#include "analysis/diff/diff.h"
#include "report/text/text_views.h"

namespace stackpoll::test {

// All that can be printed of a profile, one view after another.
inline std::string EveryTextView(const Profile& profile) {
  const Analysis analysis(profile, {});
  const Report& report = analysis.report();
  return FormatByLine(report, {}) + FormatByFunction(report, {}) +
         FormatByContainer(Analyze(profile, {.grain = Grain::kFile}), {}) +
         FormatByContainer(Analyze(profile, {.grain = Grain::kModule}), {}) +
         FormatByThread(Analysis(profile, {.split_threads = true}), {}) +
         FormatTree(analysis, TreeDirection::kCallees, {}) +
         FormatTree(analysis, TreeDirection::kCallers, {}) + FormatStacks(analysis, 3, 1, {}) +
         AnnotateHottest(report, {}) + FormatDiff(Compare(profile, profile, {}), {});
}

}  // namespace stackpoll::test
