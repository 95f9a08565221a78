#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "base/wakeup.h"
#include "gpu/agent/hooks.h"
#include "gpu/channel.h"

namespace stackpoll::agent {

// One profiler's visit, from its Start message until CUPTI is off again. The order of the calls
// into CUPTI matters a great deal; docs/gpu.md says what happens in other orders.
class Session {
 public:
  // `launched` promises that the process has made no driver call but cuInit.
  // `register_exit_handler` is called whenever there is new state in CUPTI or the driver to undo
  // before the process exits.
  Session(UniqueFd socket, bool launched, std::function<void()> register_exit_handler);

  // Greets the profiler, and begins to watch driver calls. Returns false if the session is over.
  bool Open();

  // Runs until the profiler says stop or goes away, or the process exits.
  void Run();

  // From any thread: Run() is to finish what it can, and return soon.
  void OnProcessExit();

 private:
  bool stopping() const;
  void Wait(Time deadline);
  void SendMail();
  void SetBusy(bool busy);
  void Collect();

  void Take(protocol::Message message);
  bool Greet();
  bool AwaitIdleGpu();
  void Arm();
  void Serve();
  bool IsWarmingUp(const Gate::Status& gate);
  bool AwaitDrain(Duration limit, const std::function<bool()>& also = {});
  bool AwaitQueuedWork(const std::vector<CUcontext>& contexts, Duration limit);
  void StartNewContexts();
  std::optional<std::uint32_t> DeviceOf(CUcontext context) const;
  void StartContext(CUcontext context);
  void TraceFunctionsIfAllAreSampled();
  void RetreatFromStart();

  void Finish();
  bool TryToStopSampling(Duration limit);
  void AwaitWarmUp();
  void StopWatchingIfUnused();
  void AwaitLastRecords();
  void EndTracingIfItHoldsTooMuch();
  void SayStopped(bool lingering, bool early);
  void LetParkedThreadsLeave();

  Channel channel_;
  Wakeup wakeup_;
  const bool launched_;
  std::function<void()> register_exit_handler_;
  std::atomic<bool> exiting_ = false;

  std::uint64_t secret_ = 0;
  Hooks* hooks_ = nullptr;
  std::optional<protocol::Start> start_;
  std::optional<protocol::Mark> mark_;
  bool may_subscribe_ = false;
  bool stop_received_ = false;
  bool busy_ = true;
  bool skipped_a_context_ = false;  // Which then has no PC sampling.
  std::uint32_t attempt_ = 0;
  bool cleared_ = false;          // Whether every call in flight is a counted one.
  std::optional<Time> retry_at_;  // Set while callbacks are off after a failed attempt.
};

}  // namespace stackpoll::agent
