#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "gpu/agent/collectors/context_sampler.h"
#include "gpu/agent/collectors/mailbox.h"
#include "gpu/agent/cuda/cupti_library.h"

namespace stackpoll::agent {

// Continuous PC sampling of contexts, and the cubins that their samples point into.
class PcSampler {
 public:
  PcSampler(const Cupti& cupti, Mailbox& mailbox);

  // Only behind the gate, with no call in flight. Start() throws Failure.
  void Start(CUcontext context, std::uint32_t device);
  void StopAll();

  // Posts one batch for each context.
  void Collect();
  std::vector<CUcontext> contexts() const;
  bool active() const { return active_; }  // Whether there are any. It takes no lock.
  // Whether any that were created during the sampling have yet to be started.
  bool has_new_contexts() const;

  // From the target's threads. A call that may destroy a context keeps Collect() away from its
  // entry, where it holds no lock of the driver's yet, until its exit.
  void BeginDestructiveCall();
  void EndDestructiveCall();
  void OnContextCreated(CUcontext context);
  void OnContextDestroyed(CUcontext context);
  void OnModule(const CUpti_ModuleResourceData& module);

 private:
  // Posts the cubins that are new, then the batch.
  void Post(protocol::PcBatch batch);

  const Cupti& cupti_;
  Mailbox& mailbox_;
  const bool possible_;
  std::atomic<bool> active_ = false;

  mutable std::mutex mutex_;
  std::map<CUcontext, std::unique_ptr<ContextSampler>> contexts_;
  int destructive_calls_ = 0;

  // Taken on every launch, and never held across a call into CUPTI.
  mutable std::mutex modules_mutex_;
  bool wants_modules_ = false;
  std::set<std::uint32_t> seen_modules_;
  std::vector<std::string> new_cubins_;
  std::set<CUcontext> new_contexts_;
};

}  // namespace stackpoll::agent
