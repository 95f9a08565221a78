#pragma once

#include <map>

#include "base/clock.h"

namespace stackpoll {

// The kernel wakes a real-time thread where it last ran, even if that takes the core from the
// target while another is idle. This moves the calling thread to such a core, and does not bind it
// there.
class IdleCoreSeeker {
 public:
  // Call often. It polls /proc/stat at growing intervals, up to two seconds.
  void Seek(Time now, bool may_move = true);

  // Whether none of the cores that the thread may use was mostly idle in the last interval.
  bool all_busy() const { return all_busy_; }

 private:
  std::map<std::size_t, std::int64_t> idle_ticks_;  // By core.
  Time polled_at_;
  bool all_busy_ = false;
  Duration interval_ = std::chrono::milliseconds(50);
};

}  // namespace stackpoll
