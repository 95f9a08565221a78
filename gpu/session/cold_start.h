#pragma once

#include <functional>
#include <list>
#include <optional>

#include "gpu/device/gpu_load.h"
#include "gpu/protocol/channel.h"
#include "sampler/sampler.h"

namespace stackpoll {

class ThreadHold;

// The first cuptiSubscribe in a process waits for the kernels that are running, and blocks all
// launches and copies meanwhile. A kernel that needs one of those would hang the target for good.
// The agent has no gate yet, so this holds the target's threads from outside, and has the agent
// subscribe only when the GPU is seen to have run dry. Unlike CUPTI's wait, ours can be given up.
//
// A mark in the queue shows that exactly, but ruins a stream capture. So where the agent cannot
// rule one out, the GPU's load must show it.
class ColdStart {
 public:
  struct Link {
    Channel& channel;
    // Deals with the agent's messages for a moment. Returns false if the conversation is to end.
    std::function<bool()> listen;
    std::function<void(bool)> set_busy;
  };

  ColdStart(const Process& process, AddressSpace& space, Sampler& sampler, Link link,
            protocol::Cold cold);

  // Returns what kept it from telling the agent to subscribe, if anything did.
  std::optional<protocol::ErrorCode> Run();

  // For `listen` to pass on what it hears.
  void Note(const protocol::Message& message);

 private:
  struct Gpu {
    explicit Gpu(const std::string& uuid) : load(uuid) {}
    GpuLoad load;
    std::vector<protocol::Load> periods;
  };

  bool SubscribeByMarks();
  std::optional<protocol::ErrorCode> SubscribeByLoad();
  bool TryMark(Duration patience);
  bool AwaitWorkInFlight();
  bool SubscribeOnce(Duration limit, const std::function<bool(ThreadHold&)>& has_run_dry);
  bool Await(const std::function<bool()>& condition, Time deadline);
  void Pause();

  const Process& process_;
  AddressSpace& space_;
  Sampler& sampler_;
  Link link_;
  protocol::Cold cold_;
  std::uint32_t marks_ = 0;
  bool placed_ = false;  // The last of them.
  bool reached_ = false;
  bool answered_ = false;  // Subscribe has been.
  bool given_up_ = false;  // The attempt has been.
  bool ended_ = false;
};

}  // namespace stackpoll
