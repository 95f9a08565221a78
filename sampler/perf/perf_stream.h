#pragma once

#include <memory>
#include <random>
#include <vector>

#include "sampler/perf/perf_events.h"
#include "sampler/perf/thread_timeline.h"
#include "sampler/thread_watch.h"

namespace stackpoll {

// Has the kernel record one thread all the time: every switch, with the stack at which it leaves
// its core, and its stack at random points of its CPU time.
class PerfStream {
 public:
  // Null, with errno set, if the kernel refuses. The ring is smaller than asked if it has to be. A
  // `leisurely` stream needs attention less often, if its ring is large enough.
  static std::unique_ptr<PerfStream> Open(const ThreadWatch& watch, OverdueFilter& overdue,
                                          double timer_hz, std::size_t ring_bytes, bool leisurely);

  // Processes the records up to `horizon`, which never decreases.
  void Read(Time horizon);

  // Gives each timer that has fired its next point. Call it at least once in LongestNeglect().
  void SetTimers();
  Duration LongestNeglect() const;
  double timer_hz() const { return timeline_.timer_hz(); }
  void set_timer_hz(double timer_hz) { timeline_.set_timer_hz(timer_hz); }

  // Has SetTimers() add or close timers until there are so many, but no fewer than at the start.
  void WantTimers(std::size_t count) { wanted_timers_ = count; }
  // How long the timers, as they are set now, can be left alone. At least LongestNeglect().
  Duration Endurance() const;
  // How many samples the ring holds.
  std::size_t capacity() const { return ring_.size() / (UINT16_MAX + 1); }

  // For the instant at the last horizon.
  bool has_answer() const { return timeline_.has_answer(); }
  std::optional<ThreadTimeline::Answer> TakeAnswer();

  // These serve an instant whose answer had no stack: see ThreadTimeline.
  ThreadTimeline::Stack TakeUnusedSample() { return timeline_.TakeUnusedSample(); }
  ThreadTimeline::Stack latest() const { return timeline_.latest(); }

  // The thread has exited, or has called exec.
  bool ended() const { return ended_; }
  Time last_record() const { return last_record_; }
  // When the thread last started another.
  Time last_new_thread() const { return last_new_thread_; }

 private:
  struct Timer {
    PerfEvent event;
    Duration period{};
    Duration point{};  // In CPU time: when it is first to fire.
    bool fired = false;
  };

  PerfStream(const ThreadWatch& watch, OverdueFilter& overdue, double timer_hz, PerfEvent switches,
             PerfRing ring);
  bool AddTimer();
  void SetNextPoint(Timer& timer);
  void Forget();
  void Take(PerfRecord record);
  void TakeSample(PerfRecord record);
  bool KeepsRepeat();

  pid_t tid_;
  std::shared_ptr<CaptureHints> hints_;
  TargetPtr target_;
  PerfEvent switches_;
  PerfRing ring_;
  std::vector<Timer> timers_;
  std::size_t least_timers_ = 0;
  std::size_t wanted_timers_ = 0;
  ThreadTimeline timeline_;
  std::minstd_rand random_{std::random_device{}()};
  Duration last_point_{};  // In CPU time: the latest that a timer is set for.
  Time last_new_thread_;
  bool overflowed_ = false;
  bool ended_ = false;
  Time last_record_ = Clock::now();
};

}  // namespace stackpoll
