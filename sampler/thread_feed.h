#pragma once

#include <memory>
#include <random>
#include <vector>

#include "sampler/perf_events.h"
#include "sampler/thread_timeline.h"
#include "sampler/thread_watch.h"

namespace stackpoll {

// Has the kernel record one thread all the time: every switch, with the stack at which it leaves
// its core, and its stack at random points of its CPU time.
class ThreadFeed {
 public:
  // Null, with errno set, if the kernel refuses. The ring is smaller than asked if it has to be.
  // A `leisurely` feed needs attention less often, if its ring is large enough.
  static std::unique_ptr<ThreadFeed> Open(const ThreadWatch& watch, OverdueFilter& overdue,
                                          double timer_hz, std::size_t ring_bytes, bool leisurely);

  // Takes in the records up to `horizon`, which never goes back.
  void Read(Time horizon);

  // Gives each timer that has fired its next point. Call it at least once in LongestNeglect().
  void SetTimers();
  Duration LongestNeglect() const;
  void set_timer_hz(double timer_hz) { timeline_.set_timer_hz(timer_hz); }

  // For the instant at the last horizon.
  std::optional<ThreadTimeline::Answer> TakeAnswer();

  // These serve an instant whose answer had no stack: see ThreadTimeline.
  ThreadTimeline::Stack TakeSpare() { return timeline_.TakeSpare(); }
  ThreadTimeline::Stack latest() const { return timeline_.latest(); }

  // The thread has exited, or has called exec.
  bool ended() const { return ended_; }
  Time last_record() const { return last_record_; }
  // When the thread last started another.
  Time last_birth() const { return last_birth_; }

 private:
  struct Timer {
    PerfEvent event;
    Duration period{};
    bool fired = false;
  };

  ThreadFeed(const ThreadWatch& watch, OverdueFilter& overdue, double timer_hz, PerfEvent switches,
             PerfRing ring);
  bool AddTimers(std::size_t count);
  void Forget();
  void Take(PerfRecord record);
  void TakeSample(PerfRecord record);
  bool KeepsRepeat();

  pid_t tid_;
  std::shared_ptr<Shortfalls> shortfalls_;
  TargetPtr target_;
  PerfEvent switches_;
  PerfRing ring_;
  std::vector<Timer> timers_;
  ThreadTimeline timeline_;
  std::minstd_rand random_{std::random_device{}()};
  Duration last_point_{};  // In CPU time: the latest that a timer is set for.
  Time last_birth_;
  bool overflowed_ = false;
  bool ended_ = false;
  Time last_record_ = Clock::now();
};

}  // namespace stackpoll
