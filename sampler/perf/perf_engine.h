#pragma once

#include <deque>
#include <map>

#include "sampler/perf/nap.h"
#include "sampler/thread_table.h"

namespace stackpoll {

// Lets the kernel take the copies. A busy thread gets a perf stream, from which an instant can be
// answered however late we wake up. The others are polled, through /proc or with a probe.
class PerfEngine final : public Engine {
 public:
  // With `may_stop`, ptrace takes over the threads that perf serves badly. Throws Error if sampling
  // in the kernel is not allowed.
  PerfEngine(Job& job, double rate_hz, bool may_stop);

  std::string_view name() const override { return "perf"; }
  bool Begin(Time due) override;
  void BeginSnapshot() override;
  int fd() const override { return nap_ ? nap_->fd() : table_.fd(); }
  Time deadline() const override;
  void Advance(Time horizon) override;
  std::optional<Snapshot> TakeFinished() override { return table_.TakeFinished(); }
  void Rest() override;
  bool holds_threads() const override { return table_.holds_threads(); }
  bool follows_records() const override { return CountStreams() > 0; }
  void AllowNaps(bool allowed) override { may_nap_ = allowed; }
  bool napping() const override { return !!nap_; }
  void Recall() override { table_.Recall(); }
  void Abandon() override { table_.Abandon(); }

 private:
  // A snapshot in which the thread was running, and which waits for its next timer sample.
  struct PendingSample {
    ThreadTable::OpenSnapshot open;
    ThreadIdentity thread;
  };

  struct Thread {
    std::unique_ptr<PerfStream> stream;
    std::deque<PendingSample> pending;
    Time stream_from;  // The earliest time to open one.
    Time stream_opened;
    bool stream_is_for_young_thread = false;
    double switch_hz = 0;
    Time young_until;
    Time checked_at;      // When /proc last confirmed that we may read it.
    Time back_off_until;  // Until then, it counts as switching too often for a stream.

    void ReadStream(Time horizon);
    bool HasIdleStream(Time now) const;
    bool IsStillOurs(const ThreadWatch& watch, Time time);
    void GiveUpPendingBefore(Time time);
    void CloseStream();
  };

  double TimerRate(Duration age, bool young) const;
  Thread& StateOf(const ThreadWatch& watch, Time now);
  bool AnswerFromStream(ThreadWatch& watch, Thread& thread, const ThreadTable::OpenSnapshot& open);
  bool TakeAnswer(ThreadWatch& watch, Thread& thread, const ThreadTable::OpenSnapshot& open);
  bool CaptureLive(ThreadWatch& watch, Thread& thread, const ThreadTable::OpenSnapshot& open);
  bool IsForPtrace(ThreadWatch& watch, const Thread& thread) const;
  bool IsUnsuitedToStream(ThreadWatch& watch, const Thread& thread) const;
  void ReviewStream(ThreadWatch& watch, Thread& thread, Time now);
  void OpenStream(const ThreadWatch& watch, Thread& thread, Time now);
  void AccountForSkidAtExit(const Thread& ended, Snapshot& snapshot);
  std::size_t CountStreams() const;

  bool AnswerInNap(Time due);
  void ReviewNap(Time horizon);
  void TryNap(Time now);
  bool MayNapOn(Time now);
  void EndNap();

  const double rate_hz_;
  const bool may_stop_;
  const double most_switch_hz_;
  // The first event on a machine, and the last, make the kernel patch its code, which takes 10 ms.
  PerfEvent kept_open_;
  ThreadTable table_;
  OverdueFilter overdue_;
  std::map<std::uint64_t, Thread> threads_;  // By serial.
  std::optional<Time> first_instant_;
  Time last_on_time_;  // When an instant was last served without delay.
  Time retry_from_;    // Late instants due before this are dropped without polling.
  double uncertain_instants_owed_ = 0;  // In instants.
  Time last_advance_;

  bool may_nap_ = false;
  std::unique_ptr<Nap> nap_;
  Time nap_from_;
  Duration nap_wait_{};  // From the end of the last to `nap_from_`.
};

// Throws Error, with cause and remedy, unless the kernel lets us sample `process`.
PerfEvent OpenIdleEvent(const Process& process);

}  // namespace stackpoll
