#pragma once

#include "analysis/dataset.h"
#include "analysis/report.h"

namespace stackpoll {

// It widens any interval whose margin is less than what the late, missed and uncertain instants
// could move a share by.
Estimator EstimatorFor(const Dataset& profile, const AnalysisOptions& options);

// Counts those instants, and warns if they matter. The report must have its groups.
void ReportLateness(const Profile& profile, const Estimator& estimator, Report& report);

// For each process: the part of its file's instants that were late, missed or uncertain.
std::vector<double> UncertaintyByProcess(const Dataset& profile);

}  // namespace stackpoll
