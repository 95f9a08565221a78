#pragma once

#include <cstdint>
#include <vector>

#include "analysis/grouped_profile.h"
#include "analysis/stats/series.h"

namespace stackpoll {

// A recording cut into at most 250 buckets of one round length. The files of a merged profile lie
// over each other, each from its own start, as they do for --from and --to.
struct TimeBuckets {
  std::vector<std::int64_t> edges_ns;  // One more than there are buckets.
  // By instant. Its weight is the time that it stands for, relative to the most densely sampled
  // file's.
  std::vector<BucketSlot> slots;
  // By bucket, in instants.
  std::vector<double> taken;
  std::vector<double> biased;  // Those of `taken` that were late or uncertain.
  std::vector<double> missed;  // An estimate that errs on the high side.
};

TimeBuckets MakeTimeBuckets(const GroupedProfile& grouped);

}  // namespace stackpoll
