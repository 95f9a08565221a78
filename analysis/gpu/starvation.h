#pragma once

#include "analysis/analysis.h"

namespace stackpoll {

// The lines that each group that is not idle was on while `gpu` had nothing to do. The analysis
// must have its groups already.
std::optional<std::vector<Starvation>> FindStarvation(const Analysis& analysis,
                                                      const GpuReport& gpu);

}  // namespace stackpoll
