#pragma once

#include "gpu/session/agents.h"
#include "gpu/session/device_monitor.h"
#include "gpu/session/stages.h"

namespace stackpoll {

// Carries out a GpuPlan for a job: has its GPUs watched from outside, and switches the agents and
// the counters from stage to stage. Use from one thread.
class GpuSetup {
 public:
  GpuSetup(GpuPlan plan, const Plan& sampling, Job& job, Sampler& sampler, GpuSink sink,
           std::function<bool()> cancelled);

  // Before a command starts, or before running processes are sampled. Throws Error on a failure.
  void Connect();

  // Call several times a second while sampling.
  void Advance(const SamplingProgress& progress, const HostLaunches& host);

  // Explains any lack of GPU data that has not been explained.
  void Finish();

  const Agents& agents() const { return agents_; }
  bool met_cuda() const { return met_cuda_; }

 private:
  void WatchTargets();
  void AwaitOutlook(bool with_workload);
  std::optional<Workload> FindWorkload(const DeviceMonitor::Outlook& outlook,
                                       const HostLaunches& host) const;
  void AdvanceStages(Duration sampled, const HostLaunches& host);
  bool MakeWayForAgents();
  void NoteDisturbance();
  std::optional<Warning> ExplainWithheld() const;

  GpuPlan plan_;
  const Plan sampling_;
  Job& job_;
  Sampler& sampler_;
  const GpuSink sink_;
  const std::function<bool()> cancelled_;
  DeviceMonitor devices_{sink_};
  Agents agents_;
  std::optional<Stages> stages_;  // If there is an agent, and a budget for it.
  bool met_cuda_ = false;
  bool met_gpu_ = false;
  bool met_work_ = false;
  bool disturbing_ = false;
  const Time began_ = Clock::now();
  Duration withdrawn_at_{};
};

}  // namespace stackpoll
