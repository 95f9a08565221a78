#include "analysis/views/time_buckets.h"

#include <numeric>

#include "analysis/window.h"

namespace stackpoll {
namespace {

// The size of the HTML page grows with this.
constexpr std::int64_t kMostBuckets = 250;

// 1, 2 or 5 times a power of ten, and at least a millisecond.
std::int64_t BucketLength(std::int64_t begin_ns, std::int64_t end_ns) {
  for (std::int64_t unit = 1'000'000;; unit *= 10) {
    for (const std::int64_t length : {unit, 2 * unit, 5 * unit}) {
      if ((end_ns - 1) / length - begin_ns / length < kMostBuckets) return length;
    }
  }
}

std::span<const InstantRow> InstantsOf(const Profile& profile, const Part& file) {
  return {profile.instants.begin() + file.first_instant,
          profile.instants.begin() + file.end_instant};
}

std::int64_t EndOfFile(const Profile& profile, const Part& file, std::int64_t begin_ns) {
  std::int64_t end_ns = begin_ns + file.duration_ns + profile.run.paused_ns;
  for (const InstantRow& instant : InstantsOf(profile, file)) {
    end_ns = std::max(end_ns, instant.time_ns - file.offset_ns + 1);
  }
  return std::max(end_ns, begin_ns + 1);
}

double NsPerInstant(const Part& file) {
  return static_cast<double>(std::max<std::int64_t>(file.duration_ns, 1)) /
         static_cast<double>(std::max<Id>(file.end_instant - file.first_instant, 1));
}

// Spreads one file's missed instants over the buckets. A stall may show only over several of them,
// so each window of 1, 2, 4, ... buckets is topped up to what --from and --to would give
// it.
std::vector<double> MissedByBucket(const Part& file, std::int64_t end_ns,
                                   const std::vector<std::int64_t>& edges_ns,
                                   const std::vector<double>& taken) {
  const auto part_of = [&](std::size_t first, std::size_t end) {
    return static_cast<double>(std::min(edges_ns[end], end_ns) -
                               std::min(edges_ns[first], end_ns)) /
           static_cast<double>(end_ns - edges_ns.front());
  };
  std::vector<double> missed(taken.size());
  for (std::size_t width = 1; width < 2 * taken.size(); width *= 2) {
    for (std::size_t first = 0; first < taken.size() && edges_ns[first] < end_ns; ++first) {
      const std::size_t end = std::min(first + width, taken.size());
      const double part = part_of(first, end);
      const double lacking =
          MissedInWindow(part, std::reduce(taken.data() + first, taken.data() + end),
                         static_cast<double>(file.end_instant - file.first_instant),
                         static_cast<double>(file.missed)) -
          std::reduce(missed.data() + first, missed.data() + end);
      for (std::size_t i = first; i < end && lacking > 0; ++i) {
        missed[i] += lacking * part_of(i, i + 1) / part;
      }
    }
  }
  return missed;
}

}  // namespace

TimeBuckets MakeTimeBuckets(const GroupedProfile& grouped) {
  const Dataset& profile = grouped.profile();
  const std::vector<Part> files = profile.Files();
  const std::int64_t begin_ns = grouped.begin_ns();
  std::int64_t end_ns = 0;
  for (const Part& file : files) end_ns = std::max(end_ns, EndOfFile(profile, file, begin_ns));
  const std::int64_t length = BucketLength(begin_ns, end_ns);

  TimeBuckets buckets{.edges_ns = {begin_ns}};
  while (buckets.edges_ns.back() < end_ns) {
    buckets.edges_ns.push_back(std::min((buckets.edges_ns.back() / length + 1) * length, end_ns));
  }
  const std::size_t count = buckets.edges_ns.size() - 1;
  buckets.taken = buckets.biased = buckets.missed = std::vector<double>(count);
  const double least_ns = NsPerInstant(std::ranges::min(files, {}, NsPerInstant));
  for (const Part& file : files) {
    std::vector<double> taken(count);
    for (const InstantRow& instant : InstantsOf(profile, file)) {
      const std::int64_t time_ns = std::max(instant.time_ns - file.offset_ns, begin_ns);
      const std::size_t bucket = Index(time_ns / length - begin_ns / length);
      buckets.slots.push_back({bucket, NsPerInstant(file) / least_ns});
      ++taken[bucket];
      buckets.biased[bucket] += instant.uncertain ? 1 : 0;
    }
    const std::vector<double> missed =
        MissedByBucket(file, EndOfFile(profile, file, begin_ns), buckets.edges_ns, taken);
    for (std::size_t i = 0; i < count; ++i) {
      buckets.taken[i] += taken[i];
      buckets.missed[i] += missed[i];
    }
  }
  return buckets;
}

}  // namespace stackpoll
