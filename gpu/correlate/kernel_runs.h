#pragma once

#include <deque>
#include <map>
#include <tuple>

#include "gpu/correlate/meter_sums.h"
#include "gpu/device/device_messages.h"
#include "gpu/protocol/protocol.h"
#include "profile/builder.h"

namespace stackpoll {

// Adds up one GPU's launches by kernel and shape, and gives each kind the samples of the counters
// that saw nothing else. Times are monotonic nanoseconds.
class KernelRuns {
 public:
  explicit KernelRuns(ProfileBuilder& builder) : builder_(builder) {}

  // In order of time, and before the spans that it overlaps.
  void Add(const device::Sample& sample);
  // Copies too, with kNoId, since they use memory.
  void Add(const protocol::Span& span, Id operation, std::int64_t start_ns);

  // CUPTI's records give 0 for it.
  void SetLocalBytes(Id operation, std::uint32_t bytes) { local_bytes_[operation] = bytes; }

  // Call when the spans of all work that began before `settled_ns` have been added.
  void Flush(std::int64_t settled_ns, const protocol::Device& device, Id gpu);

 private:
  // The half second, the operation, the grid's order of magnitude, the block, and its resources.
  using Key = std::tuple<std::int64_t, Id, int, std::uint32_t, std::uint32_t, std::uint32_t,
                         std::uint32_t, std::uint32_t>;
  struct Run {
    KernelRunRow row;
    MeterSums meters;
  };
  struct Seen {
    device::Sample sample;
    Run* run = nullptr;  // If it has seen one kind of kernel so far, and no other work.
    std::int64_t ns = 0;
    bool mixed = false;
  };

  Run* RunOf(const protocol::Span& span, Id operation);

  ProfileBuilder& builder_;
  std::map<Key, Run> runs_;
  std::map<Id, std::uint32_t> local_bytes_;
  std::deque<Seen> samples_;
};

}  // namespace stackpoll
