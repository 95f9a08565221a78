#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/wakeup.h"
#include "sampler/engine.h"
#include "sampler/priority.h"
#include "sampler/schedule.h"
#include "sampler/unwind_stage.h"

namespace stackpoll {

enum class SamplingEnd { kPlanFulfilled, kTargetExited, kAccessLost, kStopped };

// Drives an engine through a schedule on a thread of its own, and passes unwound instants to a
// sink on a second one. Every method may be called from any thread.
class Sampler {
 public:
  // Sampling lasts while any process of the job does, or else only the first.
  enum class Until { kAllAreGone, kFirstIsGone };
  // Throws Error if that engine is not allowed here.
  Sampler(Job& job, EngineChoice engine, double rate_hz, Until until = Until::kAllAreGone);
  ~Sampler();

  void Start(const Plan& plan, Time start, UnwindStage::Sink sink);

  // The schedule stands still while paused. Pauses nest.
  void Pause();
  void Resume();

  // After Pause(): waits until no thread is held, and no perf event is open on the target.
  void AwaitRest(Duration limit = std::chrono::seconds(1));

  // Takes a snapshot of every thread now, outside the schedule. Nothing if that could not be done
  // in time.
  std::optional<std::vector<ThreadSample>> TakeSnapshot(Duration timeout);

  // From now on, every instant is served when it is due.
  void ForbidBatches() { batches_forbidden_ = true; }

  void Stop();

  // The descriptor becomes readable when sampling has ended.
  bool done() const { return is_done_; }
  int done_fd() const { return done_.fd(); }

  // Waits for the end, and for the sink to have seen every instant. Rethrows a failure.
  SamplingEnd Join();

  SamplingProgress progress() const;
  std::string_view engine_name() const { return engine_.name(); }

 private:
  enum class Served { kNoneDue, kMissed, kBegun };

  void Run();
  SamplingEnd Loop();
  std::optional<SamplingEnd> CheckJob();
  void RestIfPausedLocked();
  void ServeRequests();
  void ServeInstants(PunctualThread& punctual);
  Served ServeInstant(PunctualThread& punctual);
  void Wait(Time deadline, Time horizon);
  void SubmitFinished();
  void ReadAhead();
  void Drain();
  std::optional<Time> NextDueLocked() const;
  SamplingProgress ProgressLocked(Time now) const;

  Job& job_;
  const Until until_;
  Wakeup wakeup_;
  Wakeup done_;
  std::atomic<bool> is_done_ = false;
  std::atomic<bool> batches_forbidden_ = false;

  // Used by the capture thread alone.
  Engine engine_;
  bool batching_ = false;
  bool swept_ = false;  // An instant has begun since the job was last checked.
  std::unique_ptr<UnwindStage> unwinding_;
  std::deque<UnwindStage::Job> begun_;
  Time read_ahead_at_;
  UniqueFd first_exit_;  // Until it has reported the exit of the job's first process.
  SamplingEnd end_ = SamplingEnd::kStopped;
  std::exception_ptr failure_;

  mutable std::mutex mutex_;
  Plan plan_;
  std::optional<Schedule> schedule_;
  UnwindStage::Sink sink_;
  Time start_;
  // These two are on the schedule's clock, which is behind by the time spent paused.
  Time earliest_end_;
  std::optional<Time> due_;
  std::optional<Time> ended_at_;
  SamplingProgress progress_;
  int pauses_ = 0;
  Time paused_at_;
  bool resting_ = false;
  std::condition_variable rested_;
  std::vector<UnwindStage::Sink> snapshot_requests_;
  bool stop_ = false;

  std::thread thread_;
};

}  // namespace stackpoll
