#pragma once

#include "analysis/selection.h"

namespace stackpoll {

// The profile does not say when instants were missed. A window is given its part of them, or more
// if it holds fewer instants than chance explains.
std::int64_t MissedInPart(const Profile& whole, double part, Id taken);

// Cuts a profile down to the instants from `from` until before `to`, which keep their times.
void KeepWindow(Profile& profile, const Selection& selection);

}  // namespace stackpoll
