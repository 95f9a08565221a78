#pragma once

#include <optional>

#include "base/clock.h"
#include "process/procfs.h"

namespace stackpoll {

// Turns the kernel's totals for one thread into the states of its instants. The totals are exact
// whenever they are read, so these shares do not depend on when the sampler gets a core.
class TimeAccount {
 public:
  // `gap` is the mean time between instants. `start` is drawn evenly from [0, 1), which makes the
  // expected count of instants right even for a thread that is awake for less than one gap.
  TimeAccount(Duration gap, double start) : gap_s_(Seconds(gap)), awake_(start), queued_(start) {}

  // Takes in the time since the last reading. Time awake counts only if `draws`.
  void Update(const SchedulerCounts& counts, bool draws);
  // The kernel counts our stops as sleep, although the thread only lacks a core in them.
  void AddStop(Duration time, bool at_work) {
    awake_ += Seconds(time) / gap_s_;
    (at_work ? stopped_at_work_ : queued_) += Seconds(time) / gap_s_;
  }
  // The time until the next reading belongs to no instant.
  void Skip() { last_.reset(); }

  // How many more instants should have found the thread awake than have.
  double awake_owed() const { return awake_; }
  void CountAwake(double instants = 1) { awake_ -= instants; }

  // For an instant at which it may have been waiting for a core: whether it is to count as that.
  // It is if at least `least` such instants are owed.
  bool TakeRunnable(double least = 1);
  void CountRunnable() { --queued_; }
  // The same for our stops of its work, whose time no wake-up may get.
  bool TakeStoppedAtWork();

  // The mean wait for a core between the last two readings.
  Duration mean_wait() const { return mean_wait_; }

 private:
  double gap_s_;
  double awake_;
  double queued_;
  double stopped_at_work_ = 0;
  std::optional<SchedulerCounts> last_;
  Duration mean_wait_{};
};

}  // namespace stackpoll
