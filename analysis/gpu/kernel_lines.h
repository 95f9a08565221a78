#pragma once

#include <map>
#include <vector>

#include "analysis/names/own_code.h"

namespace stackpoll {

// What one batch holds of one kernel.
struct KernelBatch {
  std::int64_t traced_ns = 0;
  std::int64_t blurred_ns = 0;
  std::vector<const PcSampleRow*> samples;
};

// Divides a kernel's share of wall time, `kernel.total`, among its lines and functions.
//
// PC samples count busy SMs, not time: a launch with a large grid yields far more of them than one
// with a small grid that runs as long. So each batch is weighted by the kernel's traced time in it.
// Bias that remains within one batch widens the intervals.
void DivideKernel(const Profile& profile, const OwnCode& own_code, const Estimator& estimator,
                  const std::map<Id, KernelBatch>& batches, KernelReport& kernel);

}  // namespace stackpoll
