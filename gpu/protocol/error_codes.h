#pragma once

#include "gpu/protocol/protocol.h"
#include "profile/profile.h"

namespace stackpoll {

// The warning code for having no kernel times, and the one for having times but no lines.
inline constexpr WarningCode kGpuUnavailable = "gpu-unavailable";
inline constexpr WarningCode kGpuLinesUnavailable = "gpu-lines-unavailable";

// The agent's problem in the user's terms, with its remedy.
Warning Explain(const protocol::Problem& problem);

// For gaps between records that the load has refuted, or else has not confirmed.
Warning ExplainUnrecordedWork(bool seen);

// For PC sampling that ran beside kernels, and found none of them.
Warning ExplainEmptySamples();

}  // namespace stackpoll
