#pragma once

#include "analysis/report.h"

namespace stackpoll {

// Whether sampling error alone leaves `share` within `margin` of both its bounds, wherever in its
// interval the truth lies. docs/design/statistics.md says why stopping on this keeps the coverage.
bool IsPrecise(const Share& share, const Estimator& estimator, double margin);

// The same for every state, line and kernel that more samples would tell more about.
bool IsPrecise(const Report& report, const Estimator& estimator, double margin);

// The widest distance from a share that is shown to a bound of its interval.
double WidestMargin(const Report& report);

}  // namespace stackpoll
