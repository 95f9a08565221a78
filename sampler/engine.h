#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string_view>

#include "process/job.h"
#include "sampler/thread/thread_tracker.h"

namespace stackpoll {

enum class EngineChoice { kAuto, kPtrace, kPerf };

// Takes snapshots of all threads of a job. It never waits: it starts on an instant, and completes
// it when the kernel reports progress. All calls come from one thread, and SIGCHLD must be blocked
// in every thread of this process.
class Engine {
 public:
  // Throws Error if that choice is not allowed here.
  Engine(EngineChoice choice, Job& job, double rate_hz);

  std::string_view name() const { return setting_.has_perf ? "perf" : "ptrace"; }

  // Starts on the instant that was `due`, on the way to which we have waited so long for a core.
  // Returns false if it is too late for that.
  bool Begin(Time due, Duration queued, bool in_batch);

  // Starts on a snapshot of every thread, in which each stack is one that it has now or later.
  void BeginInspection();

  // Advance() has work to do when a descriptor is readable, and at the deadline. No instant that
  // is still to begin is due before `horizon`.
  std::array<int, 2> fds() const { return {child_signals_.get(), setting_.wakers.fd()}; }
  Time deadline() const;
  void Advance(Time horizon);

  // Snapshots come out in the order they were begun.
  std::optional<Snapshot> TakeFinished();

  // No instant will begin for a while, and the target should pay nothing meanwhile.
  void Rest();

  // Begins to release the threads that it follows through a call.
  void Recall();

  // Whether a thread of the target could be left stopped if the caller stopped calling Advance().
  // Those that it follows count only after Recall().
  bool holds_threads() const;

  bool has_streams() const { return setting_.streams.open > 0; }
  bool reads_python() const;

  // Whether instants can wait, to be begun in a batch: every thread has a stream or is dormant, and
  // none has started another for some time.
  bool CanBatch(Time now) const;

  // Completes all snapshots with what is known of them.
  void Abandon();

 private:
  struct Member {
    TargetPtr target;
    std::map<pid_t, ThreadTracker> threads;
    std::set<pid_t> dead;  // Found gone, but perhaps still listed.
    // For a thread that is found too late: the newest's name, and Python's for the last to exit.
    std::string newest_name;
    std::string python_name;
    // Only a process that runs can start threads or map code.
    bool has_run = true;     // Since its threads were last listed.
    bool ran_lately = true;  // Before that.
  };
  struct Entry {
    Member* member;
    ThreadTracker* thread;
  };

  template <typename Visit>
  void Sweep(const Visit& visit, bool with_new = true);
  template <typename Visit>
  bool VisitOne(const Entry& entry, const Visit& visit);
  template <typename Visit>
  void AddThread(Member& member, pid_t tid, const Visit& visit);
  void AddNewMembers();
  void ForgetEmptyMembers();
  void PrepareForStops();
  void PollDormant(Snapshot& snapshot, const Timing& timing);
  void CollectCaptures();

  Job& job_;
  CaptureSetting setting_;
  std::optional<PerfEvent> kept_open_;
  UniqueFd child_signals_;
  std::map<std::uint64_t, Member> members_;  // By serial.
  std::uint64_t next_member_ = 0;
  std::uint64_t next_serial_ = 0;
  // Each thread is in one of these two. The dormant ones take turns to be polled.
  std::vector<Entry> active_;
  std::deque<Entry> dormant_;
  std::vector<ThreadTracker*> capturing_;
  std::list<std::unique_ptr<Capture>> stops_of_gone_threads_;
  std::vector<ThreadSnapshot> found_too_late_;
  std::deque<Snapshot> open_;
  std::vector<std::uint64_t> gone_;  // Not yet in a snapshot.

  std::uint64_t instants_ = 0;
  bool has_listed_ = false;
  bool prepared_for_stops_ = false;
  Duration usually_queued_{};
  Time last_on_time_;  // When an instant was last begun without delay.
  Time retry_from_;    // Late instants due before this are dropped.
  Time last_new_thread_;
};

}  // namespace stackpoll
