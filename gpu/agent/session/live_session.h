#pragma once

#include <atomic>
#include <functional>
#include <list>

#include "base/wakeup.h"
#include "gpu/agent/cuda/driver.h"
#include "gpu/agent/hooks.h"
#include "gpu/agent/session/session.h"
#include "gpu/protocol/channel.h"

namespace stackpoll::agent {

// Runs a Session on the real clock, socket, driver and CUPTI.
class LiveSession : private Actions {
 public:
  // `launched` is as for Session. `register_exit_handler` is called whenever there is new state in
  // CUPTI or the driver to undo before the process exits.
  LiveSession(UniqueFd socket, bool launched, std::function<void()> register_exit_handler);

  // Does the handshake with the profiler, and begins to watch driver calls. Returns false if the
  // session is over. When launched, this is on the target's thread.
  bool Open();

  // Runs until the profiler says stop or goes away, or the process exits.
  void Run();

  // From any thread: Run() is to finish what it can, and return soon.
  void OnProcessExit();

 private:
  void Advance();
  Facts GatherFacts();
  void FlushMailbox();
  void CollectHostData();
  std::optional<std::uint32_t> DeviceOf(CUcontext context) const;
  void StartContext(CUcontext context, bool sample);

  void Send(const protocol::Message& message) override;
  void HangUp() override;
  void Move(GateMove move) override;
  std::optional<protocol::Cold> Load(const protocol::Start& start) override;
  void Answer(const protocol::Message& message) override;
  bool MarkPrimaryContexts() override;
  bool MarkNewContexts() override;
  void MarkSampledContexts() override;
  bool AreMarksReached() override;
  void DropMarks() override;
  bool StartCupti() override;
  void Subscribe() override;
  void WatchCalls() override;
  void ArmGate(Time quiet_until, bool forget_captures) override;
  void TakeNewContexts() override;
  Captures LookForCaptures() override;
  void StartTracing(Queue queue) override;
  void StartContexts(bool sample) override;
  void SkipNewContexts() override;
  void Collect() override;
  void BeginStop() override;
  void CheckRecordOwner() override;
  void StopSampling() override;
  void IgnoreFunctions() override;
  void DisableTracing() override;
  void IgnoreResources() override;
  std::optional<std::int64_t> CollectAll() override;
  void Unsubscribe() override;

  Channel channel_;
  Wakeup wakeup_;
  const bool launched_;
  std::function<void()> register_exit_handler_;
  std::atomic<bool> exiting_ = false;
  std::uint64_t secret_ = 0;
  Session session_{*this, launched_, secret_};

  Hooks* hooks_ = nullptr;
  bool by_range_ = false;
  bool counts_entries_ = true;      // Not between subscribing and arming the gate.
  bool skipped_a_context_ = false;  // Some context has no PC sampling.
  std::vector<CUcontext> new_contexts_;
  std::list<WorkMarker> marks_;
  std::optional<WorkInFlight> primary_marks_;
};

}  // namespace stackpoll::agent
