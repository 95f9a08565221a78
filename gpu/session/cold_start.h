#pragma once

#include <functional>
#include <optional>

#include "gpu/device/nvml.h"
#include "gpu/protocol/channel.h"
#include "sampler/sampler.h"

namespace stackpoll {

class ThreadHold;

// Whether the GPU with that UUID is known to have had no work for a while since that time.
using IdleProof = std::function<bool(const std::string&, Time)>;

// CUPTI's start waits for the kernels that are running, and blocks all launches and copies
// meanwhile. A kernel that needs one of those would hang the target for good. The agent has no gate
// yet, so this holds the target's threads from outside, and has the agent start CUPTI only when the
// GPU is seen to be idle. Unlike CUPTI's wait, ours can time out.
//
// A CUDA event in the queue (a mark) shows exactly when the GPU is idle, but invalidates a stream
// capture. So where the agent cannot rule a capture out, the GPU's counters or NVML's utilization
// are used instead.
//
// The first subscription has a moment in which a driver call would read a null pointer. So if
// the start outlasts its hold, the agent waits for a second one before it subscribes.
class ColdStart {
 public:
  struct Link {
    Channel& channel;
    // Handles the agent's messages for a moment. Returns false if the session is ending.
    std::function<bool()> listen;
    std::function<void(bool)> set_busy;
    IdleProof is_idle;  // May be empty.
  };

  ColdStart(const Process& process, AddressSpace& space, Sampler& sampler, Link link,
            protocol::Cold cold);

  // Returns the reason if the agent cannot subscribe.
  std::optional<protocol::Problem> Run();

  // `listen` must call this with each message.
  void Note(const protocol::Message& message);

 private:
  struct Gpu {
    std::string uuid;
    std::optional<NvmlGpu> nvml;
    std::vector<protocol::Load> periods;
  };

  std::optional<protocol::ErrorCode> StartCupti();
  bool StartByMarks();
  std::optional<protocol::ErrorCode> StartByLoad();
  bool TryMark(Duration timeout);
  bool AwaitWorkInFlight();
  bool StartOnce(Duration limit, const std::function<bool(ThreadHold&)>& is_idle);
  void SubscribeUnder(const ThreadHold& hold, Time latest);
  bool AwaitUnderHold(const std::function<bool()>& condition, Time deadline);
  bool Await(const std::function<bool()>& condition, Time deadline);
  void Pause();

  const Process& process_;
  AddressSpace& space_;
  Sampler& sampler_;
  Link link_;
  protocol::Cold cold_;
  std::uint32_t marks_ = 0;
  bool placed_ = false;  // This and `reached_` are about the latest mark.
  bool reached_ = false;
  bool started_ = false;
  bool subscribing_ = false;
  bool armed_ = false;
  bool given_up_ = false;  // The current attempt has been abandoned.
  bool ended_ = false;
};

}  // namespace stackpoll
