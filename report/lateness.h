#pragma once

#include "report/report.h"

namespace stackpoll {

// Whether it was served late, or a thread's place in it is in doubt.
bool MayBeBiased(const InstantRow& instant);

// Counts the instants that may be biased. If they could move a share by more than its interval, has
// `estimator` widen the intervals, and adds a warning.
void AllowForLateness(const Profile& profile, Estimator& estimator, Report& report);

// Adds to that warning if it understates the doubt of one of the report's groups.
void NoteCrowdedInstants(const Estimator& estimator, Report& report);

// For each process: the part of its file's instants that were late, missed or in doubt.
std::vector<double> DoubtByProcess(const Profile& profile);

}  // namespace stackpoll
