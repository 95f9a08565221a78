// A Session's inputs (Facts) and outputs (Actions). Nothing here needs CUDA's headers.
#pragma once

#include <optional>

#include "gpu/agent/gate/gate.h"
#include "gpu/protocol/protocol.h"

namespace stackpoll::agent {

struct Facts {
  Gate::Status gate;
  bool tracing = false;   // Tracing has been started, and may have been disabled since.
  bool sampling = false;  // PC sampling is on in some context.
  bool open_records = false;
  bool unsent = false;  // Messages wait for the socket.
  // Why the session cannot go on, and whether tracing must then end ahead of PC sampling.
  std::optional<protocol::ErrorCode> error;
  bool tracing_must_end = false;
};

// About the stream captures that callbacks have not shown.
enum class Captures {
  kNone,
  kOpen,
  kUnknown,
  kUnwatched,  // A thread may even begin one without passing the gate.
};

// The work that was queued before tracing began.
enum class Queue { kEmpty, kBusy, kUnknown };

enum class GateMove {
  kOpen,
  kClose,
  kCloseAfterCurrentCalls,
  kPassParkedCalls,
  kIgnoreNewContexts,
  kDisarm,
};

// The actions up to StartContexts may throw Failure. "Behind the gate" means that it is closed and
// drained. An action that "invalidates captures" makes any stream capture that is open in its
// contexts fail.
class Actions {
 public:
  virtual ~Actions() = default;

  virtual void Send(const protocol::Message& message) = 0;
  virtual void HangUp() = 0;
  virtual void Move(GateMove move) = 0;

  // Loads CUPTI without starting it. Returns Cold if the threads must be held for its start.
  virtual std::optional<protocol::Cold> Load(const protocol::Start& start) = 0;
  // For RangeSeen and Identify.
  virtual void Answer(const protocol::Message& message) = 0;

  // Each marks the work that is queued now. The first is for a cold start, and returns false if a
  // capture could be open. The other two invalidate captures, and are for behind the gate; the
  // second returns false if the driver has no marks.
  virtual bool MarkPrimaryContexts() = 0;
  virtual bool MarkNewContexts() = 0;
  virtual void MarkSampledContexts() = 0;
  virtual bool AreMarksReached() = 0;
  virtual void DropMarks() = 0;

  // For a cold start. It waits for the GPU, and returns false if there was nothing to start.
  virtual bool StartCupti() = 0;
  virtual void Subscribe() = 0;
  virtual void WatchCalls() = 0;
  virtual void ArmGate(Time quiet_until, bool forget_captures) = 0;

  // Behind the gate. The last three are about the contexts that the first has taken.
  virtual void TakeNewContexts() = 0;
  virtual Captures LookForCaptures() = 0;
  virtual void StartTracing(Queue queue) = 0;
  // With `sample` it invalidates captures, and waits for queued work.
  virtual void StartContexts(bool sample) = 0;

  // They are traced like the others, but go without PC samples.
  virtual void SkipNewContexts() = 0;
  virtual void Collect() = 0;

  // Stops picking launches and following ranges.
  virtual void BeginStop() = 0;
  // Behind the gate: finds out whether another tool has taken CUPTI's records over.
  virtual void CheckRecordOwner() = 0;
  // Behind the gate. It invalidates captures, and waits for queued work.
  virtual void StopSampling() = 0;
  virtual void IgnoreFunctions() = 0;
  virtual void DisableTracing() = 0;
  virtual void IgnoreResources() = 0;
  // Sends the last data. If some work had no times, returns the earliest at which it may have
  // begun.
  virtual std::optional<std::int64_t> CollectAll() = 0;
  virtual void Unsubscribe() = 0;
};

}  // namespace stackpoll::agent
