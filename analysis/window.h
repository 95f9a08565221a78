#pragma once

#include "analysis/selection.h"

namespace stackpoll {

// A profile does not say when instants were missed. A window that is `part` of the run is given
// that part of them, or more if it holds fewer instants than chance explains.
double MissedInWindow(double part, double taken, double all_taken, double all_missed);

// The same, rounded, for a window of `whole`.
std::int64_t MissedInPart(const Profile& whole, double part, Id taken);

// Cuts a profile down to the instants from `from` until before `to`, which keep their times.
void KeepWindow(Profile& profile, const Selection& selection);

}  // namespace stackpoll
