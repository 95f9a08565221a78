#pragma once

#include <deque>
#include <functional>
#include <future>
#include <set>
#include <string>
#include <vector>

#include "gpu/protocol/name_table.h"
#include "gpu/protocol/protocol.h"
#include "process/memory/address_space.h"

namespace stackpoll {

// A pipeline stage for the agent's data. CUPTI never hands over the cubins of a graph that was
// built before the attach. When PC samples point into an unknown cubin, this holds them back, looks
// through the fat binaries in the target's files, and has the agent confirm what it finds there.
class CubinFinder {
 public:
  using Sink = std::function<void(protocol::Message)>;
  CubinFinder(AddressSpace& space, const NameTable& names, Sink to_agent, Sink downstream)
      : space_(space),
        names_(names),
        to_agent_(std::move(to_agent)),
        downstream_(std::move(downstream)) {}

  void Add(protocol::Message message);

  // Call often. It never waits.
  void Advance();
  bool idle() const { return held_.empty(); }

  // Call when the agent has gone. Forwards the batches that are still held.
  void Finish();

 private:
  void Search(const protocol::PcBatch& batch);

  AddressSpace& space_;
  const NameTable& names_;
  Sink to_agent_;
  Sink downstream_;
  std::set<std::uint32_t> architectures_;
  std::set<std::uint64_t> settled_;  // Cubins that are known, or have been looked for.
  std::deque<protocol::PcBatch> held_;
  std::future<std::vector<std::string>> search_;
  std::deque<std::string> unconfirmed_;
  Duration searched_{};
  Time search_began_;
};

}  // namespace stackpoll
