#pragma once

#include <pthread.h>

#include <atomic>
#include <mutex>
#include <set>
#include <vector>

#include "gpu/agent/collectors/mailbox.h"
#include "gpu/agent/collectors/pc_sampler.h"
#include "gpu/agent/collectors/tracer.h"
#include "gpu/agent/cuda/cupti_library.h"
#include "gpu/agent/cuda/driver_calls.h"
#include "gpu/agent/cuda/safe_unsubscribe.h"
#include "gpu/agent/gate/back_off.h"
#include "gpu/agent/gate/capture_count.h"
#include "gpu/agent/gate/gate.h"
#include "gpu/agent/gate/head_start.h"
#include "gpu/agent/gate/range_switch.h"
#include "python/frame_walker.h"

namespace stackpoll::agent {

// All that CUPTI's callbacks touch; they run on the target's threads. One may still be running
// after the agent has unsubscribed, or while the process exits, so this is never destroyed.
class Hooks {
 public:
  // Loads CUPTI, unless one has been started. Throws Failure.
  static Hooks& Get(const std::vector<std::string>& cupti_paths);

  // The calling thread's own driver calls pass the gate, and are not counted.
  static void ExemptThisThread();

  // For the child of a fork, where there is no agent and any lock may be held for ever.
  static void TurnOffForGood();

  // The part of a first Subscribe() that waits for the GPU. Returns false if it has started
  // nothing.
  bool StartCupti();

  // The first three throw Failure.
  void Subscribe(bool launched);
  void WatchDriverCalls();
  void WatchResources();
  void IgnoreResources();
  void Unsubscribe();

  // A graph that is launched under callbacks before PC sampling is on never gets lines. So such a
  // launch sleeps until `time`, from when on it closes the gate. Other calls go on meanwhile.
  void DelayGraphsUntil(Time time) { graphs_wait_until_ = time; }

  // Before Subscribe(). `runtime` is as in protocol::Start.
  void SetPython(std::string_view runtime);

  // Posts the slow calls that have ended since the last time.
  void CollectSlowCalls();

  // True, now and ever after, once a thread has been found that gets no entry callbacks.
  // Not between Subscribe() and arming the gate, when any thread may look so.
  bool MissesEntries();

  // Whether another tool had callbacks before our first subscription. It may have left such a
  // thread.
  bool used_before() const { return used_before_; }

  // Whether the target has been seen in a call that can destroy a context.
  bool may_have_lost_a_context() const { return may_have_lost_a_context_; }

  // Whether CUPTI is known to have run since a subscription, so that the next needs no hold.
  bool IsWarm() const { return subscribed_since_start_ && IsRunning(); }

  CaptureCount& capture_count() { return capture_count_; }
  const Cupti& cupti() const { return cupti_; }
  Gate& gate() { return gate_; }
  Mailbox& mailbox() { return mailbox_; }
  LaunchPicker& picker() { return picker_; }
  RangeSwitch& range() { return range_; }
  BackOff& back_off() { return back_off_; }
  Tracer& tracer() { return tracer_; }
  PcSampler& pc_sampler() { return pc_sampler_; }

 private:
  explicit Hooks(const Cupti& cupti);

  static void Callback(void* hooks, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                       const void* data) noexcept;
  bool IsRunning() const;
  bool NoteCuptiThreads(const std::set<pid_t>& before);
  bool HasCountedCalls();
  void OnEnter(CUpti_CallbackId id, const CUpti_CallbackData& call);
  void OnExit(CUpti_CallbackId id, const CUpti_CallbackData& call);
  void OnUnpairedExit(CUpti_CallbackId id, const CUpti_CallbackData& call);
  void FollowCapture(DriverCall kind, CUpti_CallbackId id, const CUpti_CallbackData& ended);
  void SampleLaunch(CUpti_CallbackId id, const CUpti_CallbackData& call);
  void OnResource(CUpti_CallbackId id, const CUpti_ResourceData& resource);

  const Cupti cupti_;
  const SafeUnsubscribe unsubscribe_{cupti_};
  Gate gate_;
  HeadStart head_start_;
  Mailbox mailbox_;
  LaunchPicker picker_;
  RangeSwitch range_{mailbox_};
  BackOff back_off_;
  Tracer tracer_{cupti_, mailbox_, picker_};
  PcSampler pc_sampler_{cupti_, mailbox_};
  CUpti_SubscriberHandle subscriber_ = nullptr;
  bool ever_subscribed_ = false;
  bool subscribed_since_start_ = false;
  bool used_before_ = false;
  std::atomic<bool> may_have_lost_a_context_ = false;
  std::set<pid_t> cupti_threads_;
  CaptureCount capture_count_;
  std::atomic<Time> graphs_wait_until_;
  std::atomic<std::uint64_t> epoch_without_entries_ = UINT64_MAX;
  bool misses_entries_ = false;
  std::optional<pthread_key_t> at_thread_end_;
  std::optional<python::Runtime> python_;
  std::mutex slow_calls_mutex_;
  std::vector<protocol::SlowCall> slow_calls_;
};

}  // namespace stackpoll::agent
