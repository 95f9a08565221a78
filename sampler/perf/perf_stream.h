#pragma once

#include <memory>
#include <random>

#include "base/poll_set.h"
#include "sampler/perf/perf_events.h"
#include "sampler/perf/thread_timeline.h"
#include "sampler/thread/thread_watch.h"

namespace stackpoll {

// What the streams of a job share.
struct StreamPool {
  OverdueFilter overdue;
  std::size_t open = 0;
  Time last_fork;  // When a thread with a stream last started a thread or process.
};

// Has the kernel record one thread all the time: every switch, with the stack at which it leaves
// its core, and its stack at the ticks of a free-running timer of its CPU time.
class PerfStream {
 public:
  // Null if the kernel refuses, or there are too many. `gap` is the mean time between instants.
  // `wakers` becomes readable when the ring needs to be read.
  static std::unique_ptr<PerfStream> Open(const ThreadWatch& watch, StreamPool& pool,
                                          const PollSet& wakers, Duration gap, bool new_thread);
  PerfStream(const PerfStream&) = delete;
  PerfStream& operator=(const PerfStream&) = delete;
  ~PerfStream() { --pool_.open; }

  // Processes the records up to `horizon`, which never decreases.
  void Read(Time horizon);

  // These are as of the last horizon: see ThreadTimeline.
  std::optional<CoreState> state() const { return timeline_.state(); }
  ThreadTimeline::Stack RestingStack();
  const ThreadTimeline::Stack& last_sleep() const { return timeline_.last_sleep(); }
  std::optional<RawStack> TakeSample();
  RawStack Guess() { return timeline_.samples().Guess(); }

  // Gives the timer a new period, if it has had this one for long enough. `waiting` instants lack a
  // sample.
  void Retune(std::size_t waiting);

  // The thread has exited, or has called exec.
  bool ended() const { return ended_; }
  Time last_record() const { return last_record_; }

 private:
  struct Events {
    PerfEvent switches;
    PerfEvent timer;
    PerfRing ring;
  };

  PerfStream(const ThreadWatch& watch, StreamPool& pool, Events events, Duration gap,
             bool new_thread);
  void DrawPeriod(std::size_t waiting);
  void Take(PerfRecord record);

  pid_t tid_;
  std::shared_ptr<CaptureHints> hints_;
  TargetPtr target_;
  StreamPool& pool_;
  Events events_;
  ThreadTimeline timeline_;
  Duration gap_;
  double samples_to_mature_;
  double samples_taken_ = 0;
  int samples_in_period_ = 0;
  std::minstd_rand random_{std::random_device{}()};
  bool overflowed_ = false;
  bool ended_ = false;
  Time last_record_ = Clock::now();
};

}  // namespace stackpoll
