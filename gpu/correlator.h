#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "base/clock.h"
#include "gpu/protocol.h"
#include "profile/builder.h"
#include "symbolize/cubin.h"

namespace stackpoll {

// Turns the agent's data into rows. The timeline itself is not kept: each record is looked up among
// the instants and the batches of PC samples, so a profile does not grow with the launch rate.
// Messages come from the target, and may be nonsense.
class Correlator {
 public:
  explicit Correlator(ProfileBuilder& builder) : builder_(builder) {}

  // The time of the profile's zero. Data from before it is dropped; until this is called, all is.
  void SetStart(Time start) { start_ns_ = MonotonicNs(start); }

  // Call for every instant of the profile, in order.
  void AddInstant(Time time) { instants_ns_.push_back(MonotonicNs(time)); }

  // A sample in a CUDA call whose stack was taken at `time`, and not at its instant.
  void AddDisplacedSample(Id instant, const ThreadRow& thread, Time time);

  // From now on, records are kept for a while, for such samples to be looked up in.
  void ExpectDisplacedSamples() { hindsight_ns_ = 2'000'000'000; }

  void Add(protocol::Message message);

  // Writes the rows for every record that no instant or batch can fall into any more.
  void Flush();

  // No more will come.
  void Finish();

 private:
  struct Batch {
    Id id;
    std::int64_t begin_ns;
    std::int64_t end_ns;
  };
  struct Displaced {
    Id instant;
    Id thread;
    std::int64_t tid;
  };
  struct Gpu {
    GpuRow row;
    bool from_the_start = false;
    std::int64_t first_record_ns = INT64_MAX;
    std::int64_t known_until_ns = 0;
    std::vector<Batch> batches;
  };

  void Take(protocol::Device& device);
  void Take(protocol::Name& name);
  void Take(protocol::Timeline& timeline);
  void Take(protocol::CubinImage& image);
  void Take(protocol::PcBatch& batch);
  void Take(protocol::Stopped& stopped);
  template <typename Other>
  void Take(Other& /*not_data*/) {}

  void FlushUntil(std::int64_t horizon_ns);
  void AddSlowCall(const protocol::SlowCall& call);
  std::pair<Id, Id> InstantsIn(std::int64_t begin_ns, std::int64_t end_ns) const;
  Id OperationOf(std::uint32_t name, std::string_view kind);
  Id StackOf(const protocol::PcCount& pc);
  std::int64_t ProfileTime(std::int64_t monotonic_ns) const;

  ProfileBuilder& builder_;
  std::int64_t start_ns_ = INT64_MAX;
  std::vector<std::int64_t> instants_ns_;
  std::multimap<std::int64_t, Displaced> displaced_;  // By the time of the stack.
  std::set<SlowCallRow> displaced_instants_;
  std::int64_t hindsight_ns_ = 0;
  std::vector<std::string> names_;
  std::map<std::uint32_t, Gpu> gpus_;  // By the agent's device number.
  std::map<std::uint64_t, Cubin> cubins_;
  std::vector<protocol::Span> spans_;
  std::vector<protocol::SlowCall> slow_calls_;
  std::map<std::pair<std::uint32_t, std::string_view>, Id> operations_;
  std::map<std::tuple<std::uint64_t, std::uint32_t, std::uint64_t>, Id> stacks_;
  Id batch_count_ = 0;
};

}  // namespace stackpoll
