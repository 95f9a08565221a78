#include "gpu/correlate/kernel_runs.h"

#include <set>

#include "gpu/correlate/occupancy.h"

namespace stackpoll {
namespace {

// Far above any real number; they bound what a corrupt or stuck target can make us keep.
constexpr std::size_t kMostKinds = 20'000;
constexpr std::size_t kMostSamples = 100'000;

constexpr std::int64_t kLongestRunNs = 500'000'000;

// The clocks of records and of samples agree to within this.
constexpr std::int64_t kSkewNs = 3'000;

}  // namespace

void KernelRuns::Add(const device::Sample& sample) {
  samples_.push_back({sample});
  if (samples_.size() > kMostSamples) samples_.pop_front();
}

KernelRuns::Run* KernelRuns::RunOf(const protocol::Span& span, Id operation) {
  if (operation == kNoId || runs_.size() > kMostKinds) return nullptr;
  const int magnitude = GridMagnitude(span.blocks);
  Run& run = runs_[{span.begin_ns / kLongestRunNs, operation, magnitude, span.block_x, span.block_y,
                    span.block_z, span.registers, span.shared_bytes}];
  KernelRunRow& row = run.row;
  if (row.launches > 0) return &run;
  row.operation = operation;
  std::tie(row.grid_x, row.grid_y, row.grid_z) = std::tie(span.grid_x, span.grid_y, span.grid_z);
  std::tie(row.block_x, row.block_y, row.block_z) =
      std::tie(span.block_x, span.block_y, span.block_z);
  std::tie(row.registers, row.shared_bytes) = std::tie(span.registers, span.shared_bytes);
  return &run;
}

void KernelRuns::Add(const protocol::Span& span, Id operation, std::int64_t start_ns) {
  Run* run = RunOf(span, operation);
  if (run != nullptr) {
    if (run->row.launches++ == 0)
      run->row.begin_ns = std::max<std::int64_t>(span.begin_ns - start_ns, 0);
    run->row.end_ns = std::max(run->row.end_ns, span.end_ns - start_ns);
    run->row.ns = std::min(run->row.ns + (span.end_ns - span.begin_ns), std::int64_t{1} << 55);
  }
  const auto end_of = [](const Seen& seen) { return seen.sample.end_ns; };
  for (auto seen = std::ranges::upper_bound(samples_, span.begin_ns, {}, end_of);
       seen != samples_.end() && seen->sample.begin_ns < span.end_ns; ++seen) {
    const std::int64_t ns =
        std::min(span.end_ns, seen->sample.end_ns) - std::max(span.begin_ns, seen->sample.begin_ns);
    if (run != nullptr) run->row.metered_ns += ns;
    seen->mixed |= run == nullptr || (seen->run != nullptr && seen->run != run);
    seen->run = run;
    seen->ns += ns;
  }
}

void KernelRuns::Flush(std::int64_t settled_ns, const protocol::Device& device, Id gpu) {
  for (; !samples_.empty() && samples_.front().sample.end_ns <= settled_ns; samples_.pop_front()) {
    const Seen& seen = samples_.front();
    const std::int64_t length = seen.sample.end_ns - seen.sample.begin_ns;
    // Launches that run side by side are not each other's time, and an engine that is much busier
    // than the records say has run something else.
    const double unrecorded = FromMillionths(seen.sample.busy) -
                              static_cast<double>(seen.ns) / static_cast<double>(length);
    if (seen.run == nullptr || seen.mixed || seen.ns > length + kSkewNs || unrecorded > 0.2)
      continue;
    seen.run->meters.Add(seen.sample, length, seen.ns);
    seen.run->row.alone_ns += seen.ns;
  }
  std::set<const Run*> awaited;
  for (const Seen& seen : samples_) awaited.insert(seen.run);
  for (auto entry = runs_.begin(); entry != runs_.end();) {
    Run& run = entry->second;
    KernelRunRow row = run.row;
    row.gpu = gpu;
    if (local_bytes_.contains(row.operation)) row.local_bytes = local_bytes_.at(row.operation);
    run.meters.WriteMeans(row);
    FindOccupancy(device, row);
    if (row.launches > 0 || row.alone_ns > 0) builder_.out().kernel_runs.push_back(std::move(row));
    run.meters = {};
    run.row.launches = run.row.ns = run.row.metered_ns = run.row.alone_ns = 0;
    entry = awaited.contains(&run) ? std::next(entry) : runs_.erase(entry);
  }
}

}  // namespace stackpoll
