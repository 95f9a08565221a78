#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <set>
#include <thread>

#include "base/wakeup.h"
#include "gpu/channel.h"
#include "profile/profile.h"
#include "sampler/sampler.h"

namespace stackpoll {

// The profiler's side of the conversation with an agent, on a thread of its own. It pauses the
// sampler while the agent is busy, answers Armed, and passes everything else on.
class AgentLink {
 public:
  struct Sinks {
    std::function<void(protocol::Message)> message;
    std::function<void(Warning)> warning;
  };

  // Starts listening for an agent in `process`. Throws Error.
  AgentLink(const Process& process, AddressSpace& space, Sampler& sampler, protocol::Level level,
            bool attaching, Sinks sinks);
  ~AgentLink();

  enum class Phase {
    kListening,
    kBusy,
    kWatching,  // It waits for the target's next CUDA call, or for its own next attempt.
    kTracing,
    kEnded,
  };
  Phase phase() const { return phase_; }

  // Tells the agent to stop, and waits for the last of its data.
  void Finish();

 private:
  void Run();
  // Invalid once Finish() has been called.
  UniqueFd Accept();
  void Converse(Channel& channel);
  void Handle(protocol::Message message, Channel& channel);
  void SetBusy(bool busy);
  void ProveClear(Channel& channel);
  void Wait(pollfd request, Duration timeout) const;

  const Process& process_;
  AddressSpace& space_;
  Sampler& sampler_;
  const protocol::Level level_;
  const bool attaching_;
  const Sinks sinks_;
  UniqueFd listener_;
  Wakeup wakeup_;
  std::atomic<Phase> phase_ = Phase::kListening;
  std::atomic<bool> finishing_ = false;

  // Used by the link's thread alone.
  bool busy_ = false;
  bool tracing_ = false;
  bool stopped_ = false;
  std::optional<std::uint32_t> attempt_to_clear_;
  std::set<std::uint64_t> clear_threads_;

  std::thread thread_;
};

}  // namespace stackpoll
