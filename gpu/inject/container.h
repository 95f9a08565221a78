#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gpu/inject/staging.h"
#include "process/memory/address_space.h"

namespace stackpoll {

// Bridges the namespaces that may lie between us and a target's agent. For a target that shares
// ours, it changes nothing. Use from one thread at a time.
class Container {
 public:
  // Throws Error if the target has a clock of its own.
  Container(const Process& process, AddressSpace& space);

  // A socket on which the agent can reach us. Throws Error.
  UniqueFd Listen() const;

  // A path at which the target can load our agent. Throws Error.
  std::string Offer(const std::string& agent);

  // The copies of CUPTI for the agent to try. If the target can see none, ours is copied in.
  std::vector<std::string> OfferCupti();

  // Our id for the thread with this id in the target's pid namespace; 0 if there is none.
  pid_t OuterId(pid_t inner);

 private:
  bool Shares(std::string_view kind) const;
  std::string Stage(const std::string& path);

  const Process& process_;
  AddressSpace& space_;
  const int root_;
  const bool same_ids_;
  std::optional<Staging> staging_;
  std::map<pid_t, pid_t> outer_ids_;
  Time ids_read_;
};

}  // namespace stackpoll
