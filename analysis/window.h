#pragma once

#include <span>

#include "analysis/selection.h"

namespace stackpoll {

// How many instants were missed in a stretch of one file's time. `offset_ns` is what merging has
// added to the times of its instants.
double MissedBetween(std::span<const InstantRow> instants, std::int64_t offset_ns,
                     std::int64_t from_ns, std::int64_t to_ns);

// Cuts one file's profile down to the selection's times.
void KeepWindow(Profile& profile, const Selection& selection);

}  // namespace stackpoll
