#pragma once

#include <map>
#include <thread>

#include "base/wakeup.h"
#include "gpu/session/gpu_session.h"

namespace stackpoll {

// Carries out a GpuPlan for a job: gets an agent into each process that uses CUDA, and decides
// whether falling short of a level is a warning or a failure. It is a failure only if a level was
// demanded, and no process reaches it.
class GpuSetup {
 public:
  GpuSetup(GpuPlan plan, Job& job, Sampler& sampler, GpuSink sink, std::function<bool()> cancelled);
  ~GpuSetup() { StopAccepting(); }

  // Before a command starts, or before running processes are sampled. Throws Error on a failure.
  void Connect();

  // Call while sampling. Loads the agent into processes that have started CUDA since the attach.
  void WatchForCuda();

  bool met_cuda() const { return met_cuda_; }

  bool awaits_range() const { return range_ && !range_->open(); }

  // Whether sampling is by range, and no agent is left that could begin one.
  bool IsOutOfRanges() const;

  // Stops the agents, and explains any lack of GPU data that has not been explained.
  void Finish();

  // Set once the level that was demanded is known to be out of reach.
  std::optional<Error> failure() const;

 private:
  void OpenSession(const TargetPtr& target);
  std::vector<std::shared_ptr<GpuSession>> Sessions() const;
  std::vector<GpuSession::Outcome> Outcomes() const;
  void AcceptRegistrations(const UniqueFd& listener);
  void Admit(pid_t pid);
  void RetireSessions();
  void StopAccepting();

  GpuPlan plan_;
  Job& job_;
  std::optional<RangeGate> range_;
  GpuSession::Setting setting_;
  std::map<std::uint64_t, Time> contexts_seen_;  // By serial.
  bool met_cuda_ = false;
  std::optional<Error> last_failure_;

  mutable std::mutex mutex_;
  std::map<std::uint64_t, std::shared_ptr<GpuSession>> sessions_;  // By serial; null if it failed.
  std::optional<Error> refusal_;  // Why the latest failed session could not be opened.

  std::vector<GpuSession::Outcome> retired_;

  Wakeup closing_;
  std::thread registrar_;
};

}  // namespace stackpoll
