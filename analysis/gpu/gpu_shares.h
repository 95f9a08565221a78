#pragma once

#include "analysis/grouped_profile.h"

namespace stackpoll {

// One GPU's kernels and copies as shares of wall time, and the lines inside the kernels.
GpuReport AnalyzeGpu(const GroupedProfile& grouped, const GpuRow& gpu);

}  // namespace stackpoll
