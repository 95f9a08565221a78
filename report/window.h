#pragma once

#include "report/selection.h"

namespace stackpoll {

// Cuts a profile down to the instants from `from` until before `to`, which keep their times.
void KeepWindow(Profile& profile, const Selection& selection);

}  // namespace stackpoll
