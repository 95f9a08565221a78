#pragma once

#include "analysis/dataset.h"
#include "analysis/report.h"

namespace stackpoll {

// Whether it was served late, or a thread's place in it is in doubt.
bool MayBeBiased(const InstantRow& instant);

// Counts the instants that may be biased. If they could move a share by more than its interval, has
// `estimator` widen the intervals.
void AllowForLateness(const Dataset& profile, Estimator& estimator, Report& report);

// Call once the report has its groups, since the doubt of each is its own.
void WarnOfLateness(const Estimator& estimator, Report& report);

// For each process: the part of its file's instants that were late, missed or in doubt.
std::vector<double> DoubtByProcess(const Dataset& profile);

}  // namespace stackpoll
