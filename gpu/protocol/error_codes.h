#pragma once

#include "gpu/protocol/protocol.h"
#include "profile/profile.h"

namespace stackpoll {

// The warning code for having no kernel times, and the one for having times but no lines.
inline constexpr WarningCode kGpuUnavailable = "gpu-unavailable";
inline constexpr WarningCode kGpuLinesUnavailable = "gpu-lines-unavailable";

// The agent's problem in the user's terms, with its remedy.
Warning Explain(const protocol::Problem& problem);

// For gaps between records that cannot count as idle: NVML's utilization has `seen` more work than
// the records show, or else there was no utilization to check them against.
Warning ExplainUnrecordedWork(bool seen);

// For PC sampling that was on while kernels ran, but returned no samples.
Warning ExplainEmptySamples();

}  // namespace stackpoll
