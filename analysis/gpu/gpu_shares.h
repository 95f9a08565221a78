#pragma once

#include "analysis/dataset.h"
#include "analysis/names/own_code.h"

namespace stackpoll {

// One GPU's kernels and copies as shares of wall time, and the lines inside the kernels.
GpuReport AnalyzeGpu(const Dataset& profile, const OwnCode& own_code, const Estimator& estimator,
                     const GpuRow& gpu);

}  // namespace stackpoll
