#pragma once

#include <array>

#include "base/clock.h"

namespace stackpoll {

// A timer that falls due while the kernel takes its thread off the core, with interrupts off, fires
// 10 µs after the thread is back (perf_swevent_start_hrtimer). Left like that, the code after a
// sleep gets the time that it takes to fall asleep.
//
// How long after the record of the switch such samples land depends on the machine, so they are
// taken to be whatever a few microseconds have too many of. All streams share the counts, since a
// thread that lives briefly has too few to tell.
class OverdueFilter {
 public:
  // A thread has left its core after this long on it. `slept` is about the switch before that.
  void NoteRun(Duration length, bool slept, double timer_hz);

  // For each timer sample, by how long its thread has been back.
  bool IsOverdue(Duration since_switch, bool slept);

 private:
  struct Bin {
    double expected = 0;
    double kept = 0;
  };
  using Bins = std::array<Bin, 8>;

  Bins after_sleep_;
  Bins after_preemption_;
};

}  // namespace stackpoll
