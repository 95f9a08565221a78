#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "gpu/protocol/protocol.h"
#include "profile/builder.h"

namespace stackpoll {

// Adds up how long GPU work ran: by the call that queued it if that was picked, and by batch of PC
// samples. Times are the profile's.
class GpuTimeAggregator {
 public:
  struct Interval {
    std::int64_t begin_ns;
    std::int64_t end_ns;
  };

  explicit GpuTimeAggregator(ProfileBuilder& builder) : builder_(builder) {}

  // Time counts from now on only between a range's beginning and its end.
  void CountOnlyInRanges() { ranges_.clear(); }
  void SwitchRange(bool begins, std::int64_t time_ns);

  // The id in `launch` is ignored.
  void AddLaunch(std::uint32_t call, std::int64_t time_ns, LaunchRow launch);
  void MarkLaunches(std::int64_t tid, Interval interval, Id range);

  // `interval` is the part of the span that lies in the recording.
  void AddWork(const protocol::Span& span, Interval interval, Id gpu, Id operation);

  // `width` is the number of SMs that the kernel can have kept busy, and `unplaced` the part of the
  // batch's samples that have no PC.
  void AddBatchTime(Id batch, Id operation, Interval interval, std::uint32_t width,
                    double unplaced);

  // Writes the sums so far.
  void Flush();

 private:
  struct Picked {
    std::uint32_t call;
    Id id;
    std::int64_t tid;
  };
  struct BatchTime {
    std::int64_t inside_ns = 0;
    std::int64_t outside_ns = 0;
    double unplaced = 0;
  };

  std::int64_t CountedIn(Interval interval) const;

  ProfileBuilder& builder_;
  std::vector<Interval> ranges_ = {{0, INT64_MAX}};
  std::multimap<std::int64_t, Picked> picked_;  // By time.
  std::map<std::uint32_t, Id> launch_of_call_;
  std::map<WorkRow, std::int64_t> work_;
  std::map<std::pair<Id, Id>, std::map<std::uint32_t, BatchTime>> batch_times_;  // Then by width.
};

}  // namespace stackpoll
