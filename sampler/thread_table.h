#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <vector>

#include "base/unique_fd.h"
#include "sampler/capture.h"

namespace stackpoll {

// What the engines share: the job's threads, polls of them, and the snapshots that wait for
// captures. SIGCHLD must be blocked in every thread of this process.
//
// A thread that is inside a long system call, or waits for a core, is captured late. Its user stack
// cannot change until then, so that one capture serves every instant that fell in between. Waiting
// for it would lose exactly the instants that belong to that line.
class ThreadTable {
 public:
  // A snapshot is finished when no capture shares it any more.
  using OpenSnapshot = std::shared_ptr<Snapshot>;

  // How a running thread may be captured.
  struct CapturePolicy {
    std::function<std::unique_ptr<Capture>(ThreadWatch&)> without_stop;  // Tried first, if set.
    bool may_stop = false;
  };

  explicit ThreadTable(Job& job);

  // Calls `visit` with every thread. It returns false if the thread is gone.
  void ForEachThread(const std::function<bool(ThreadWatch&)>& visit);

  // Call before threads are stopped. The first time, it can take some milliseconds.
  void PrepareForStops();

  // The threads of the last ForEachThread(). The pointers are valid until the next.
  std::vector<ThreadWatch*> KnownThreads();
  // Whether the job has no others.
  bool KnowsAll();
  bool KnowsAllProcesses() const { return job_.Targets(next_member_).empty(); }

  // Adds the thread to the snapshot as it is now. Returns false if it is gone.
  bool CaptureThread(ThreadWatch& watch, const OpenSnapshot& open, const CapturePolicy& policy);

  // A thread can fall asleep just before a probe is set, or uninterruptibly before a stop lands.
  // The snapshots that wait for that capture, and hold up all later ones, get `stack` instead,
  // unless one of them is later than the `time` at which it was asleep.
  void NoteAsleep(const ThreadWatch& watch, std::shared_ptr<const StackCopy> stack, Time time);

  void Enqueue(OpenSnapshot open) { open_.push_back(std::move(open)); }
  std::optional<Snapshot> TakeFinished();

  // perf's mmap records have been read up to this time.
  void NoteMmapRecordsUntil(Time time) const;

  // Readable when a thread has stopped.
  int fd() const { return child_signals_.get(); }
  void Advance();
  void Abandon();
  // Gives up the captures that stop no thread, which would otherwise see it whenever it next runs.
  void WithdrawProbes();

  // Begins to release the threads whose calls are being followed.
  void Recall();

  bool capturing() const { return !pending_.empty(); }
  bool probing() const;
  bool holds_threads() const;

 private:
  struct Pending {
    std::unique_ptr<Capture> capture;
    ThreadIdentity identity;
    std::vector<OpenSnapshot> waiting;
    bool woke_it = false;  // It was blocked, and appears so until it gets a core to stop on.
    // Its stack, while it is left alone until the end of a call.
    std::shared_ptr<const StackCopy> in_call;
    bool recalled = false;

    void Settle(const std::optional<ThreadSnapshot>& result);
  };

  struct Member {
    TargetPtr target;
    std::map<pid_t, ThreadWatch> watches;
  };

  ThreadWatch* WatchOf(const ThreadIdentity& thread);
  Pending* PendingOf(const ThreadWatch& watch);
  bool CaptureRunning(ThreadWatch& watch, const OpenSnapshot& open, const CapturePolicy& policy);
  bool Await(std::unique_ptr<Capture> capture, const ThreadWatch& watch, const OpenSnapshot& open);
  void Collect();

  Job& job_;
  UniqueFd child_signals_;
  std::map<std::uint64_t, Member> members_;  // By serial.
  std::uint64_t next_member_ = 0;
  std::uint64_t next_serial_ = 0;
  bool prepared_for_stops_ = false;
  std::list<Pending> pending_;
  std::deque<OpenSnapshot> open_;
};

}  // namespace stackpoll
