#pragma once

#include <deque>
#include <memory>
#include <random>

#include "sampler/capture.h"
#include "sampler/perf/perf_stream.h"
#include "sampler/ptrace/call_excess.h"
#include "sampler/thread/python_reads.h"
#include "sampler/thread/stack_stock.h"
#include "sampler/thread/time_account.h"
#include "sampler/thread/wait_reader.h"

namespace stackpoll {

inline constexpr Duration kMaxLateness = std::chrono::milliseconds(2);

// What the trackers of a job share.
struct CaptureSetting {
  Duration gap{};  // The mean time between instants.
  Duration timer_cost{};
  bool has_perf = false;
  bool may_stop = false;
  PollSet wakers;
  StreamPool streams;
  UnstoppedProcess unstopped;
  std::minstd_rand random{std::random_device{}()};
};

// How punctually an instant is being served.
struct Timing {
  std::uint64_t number = 0;
  Time now;
  // How long we have waited for a core: on the way to this instant, and lately on average. That
  // wait tends to end when a thread of the target goes to sleep.
  Duration queued{};
  Duration usually_queued{};
  bool overdue = false;  // Later instants are due already.
};

// Gives one thread a state and a stack at each instant. docs/design/capture.md has the reasoning.
class ThreadTracker {
 public:
  ThreadTracker(const TargetPtr& target, pid_t tid, std::uint64_t serial, CaptureSetting& setting,
                bool new_thread);
  ThreadTracker(const ThreadTracker&) = delete;
  ThreadTracker& operator=(const ThreadTracker&) = delete;

  // These add the thread to the snapshot, now or in a later call, and return false if it is gone.
  // The snapshot must stay where it is for as long as any thread is awaited.
  bool Observe(Snapshot& snapshot, const Timing& timing);
  // With a whole stack that the thread has now or later.
  bool Inspect(Snapshot& snapshot);

  // Opens or closes its stream. That is slow, so it comes after the polls of all threads.
  void ReviewStream(Time now);

  // These take in what the kernel has delivered. No instant that is to come is before `horizon`.
  void AdvanceStream(Time horizon) {
    if (stream_) ReadStream(horizon);
    if (!stackless_.empty()) GuessStackless(horizon);
  }
  void Collect();

  // Until the next instant, the thread is to pay nothing.
  void Rest();
  // Completes the snapshots that wait for it with what is known.
  void Abandon();
  // For a thread that is gone: the same, and returns a stop that has not ended.
  std::unique_ptr<Capture> Retire();
  // Begins to release the thread, if its call is being followed.
  void Recall();

  // Whether it has slept for long, or for all the time that we have known it.
  bool IsDormant(Time now) const;
  bool has_stream() const { return !!stream_; }
  // Whether its instants can be answered later. A lock's holder and a stop must be read at once.
  bool CanWait(Time now) const {
    return stream_ && now - urgent_wait_at_ > std::chrono::seconds(2);
  }
  bool capturing() const { return !!capture_; }
  bool holds_thread() const {
    return capture_ && capture_->stops_thread() && (!in_call_ || recalled_);
  }
  // When Advance() must next be called, even if the kernel delivers nothing.
  Time deadline() const {
    return std::min(
        {StreamDeadline(), CaptureDeadline(), stackless_.empty() ? Time::max() : patient_until_});
  }
  ThreadWatch& watch() { return watch_; }

 private:
  // An instant that waits for a capture.
  struct Request {
    Snapshot* snapshot = nullptr;  // Null if the stack is only for the stock.
    std::optional<CoreState> state;
    bool guesses = false;  // No stack that it can get is sure to be the instant's.
    bool inspects = false;
    bool faulting = false;
    std::optional<PythonReads::Read> python;
  };

  bool AnswerFromStream(Snapshot& snapshot, const Timing& timing);
  void ReadStream(Time horizon);
  void CloseStream();
  bool PerfServes() const;
  Time StreamDeadline() const;

  std::optional<ThreadWatch::Activity> Poll(ThreadWatch::Copy copy);
  bool MaySwitchOften() const;
  bool ArePollsBiased(const Timing& timing) const;
  bool DrawAwake(bool seen_awake);
  void AnswerAsleep(Request request);
  void AnswerAwake(Request request, const Timing& timing);
  void AnswerDrawnAwake(Request request);
  CoreState TakeStateAtWork();

  bool MayStop() const;
  bool PrefersStop() const;
  bool StartCapture(Request& request);
  bool Await(std::unique_ptr<Capture> capture, Request& request);
  void Enlist(Request& request);
  void SettleProbe(const Captured& probe);
  void DropProbe();
  Time CaptureDeadline() const;
  bool JoinCapture(Request& request, ThreadWatch::Activity activity);
  void Settle(const std::optional<Captured>& captured, Doubt doubt = Doubt::kNone);
  void Deliver(const Request& request, RawStack stack, bool waking = false);
  void DeliverWaking(const Request& request, RawStack stack);
  void Add(Snapshot& snapshot, CoreState state, RawStack stack, bool stays = false);
  double TakeBlur(CoreState state);
  RawStack GuessFor(CoreState state) const;
  void GuessStackless(Time now);

  CaptureSetting& setting_;
  ThreadWatch watch_;
  TimeAccount account_;
  const bool new_thread_;
  const Time known_since_ = Clock::now();
  Time new_until_;  // A stream's skid would be much of a life that ends before this.
  Time last_ran_;
  std::uint64_t next_instant_ = 0;
  bool draws_ = false;       // The account checks the polls, and overrules them.
  bool ran_unseen_ = false;  // While it was not polled, and instants are still owed for that.
  std::shared_ptr<const StackCopy> staying_;  // Its last snapshot's, if that stays.
  Wait last_wait_;
  Time urgent_wait_at_;
  double blur_owed_ = 0;  // In samples.

  std::unique_ptr<PerfStream> stream_;
  std::deque<Snapshot*> without_sample_;  // On a core, and waiting for the stream's timer.
  Time stream_from_;                      // The earliest time to open one.
  Time restless_until_;                   // Until then, it switches too often for one.
  Time checked_at_;                       // When /proc last confirmed that we may read it.

  OverdueFilter overdue_probes_;
  double own_cost_owed_ = 0;  // How many more probes should have met their own timer's start.
  std::unique_ptr<Capture> capture_;
  std::vector<Request> requests_;
  Time awaited_since_;
  bool woke_it_ = false;  // It was blocked, and appears so until it gets a core to stop on.
  std::shared_ptr<const StackCopy> in_call_;  // While it is left alone until the end of a call.
  bool recalled_ = false;
  // What its last stop came to. That stands until it has a core again, and may not be where it is.
  std::optional<RawStack> stopped_as_;

  // Until then, an instant for which there is not even a guess waits for the thread's first stack.
  Time patient_until_;
  std::vector<std::pair<Snapshot*, CoreState>> stackless_;

  StackStock awake_;
  StackStock asleep_;
  CallExcess call_excess_;
  PythonReads python_;
  WaitReader waits_{setting_.unstopped};
};

}  // namespace stackpoll
