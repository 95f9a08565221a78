#pragma once

#include <optional>

#include "base/clock.h"
#include "base/unique_fd.h"

namespace stackpoll {

// Makes the calling thread wake on time. A sampler that gets a core only when the target sleeps
// finds it asleep far too often, so this asks for real-time priority where that is allowed, and
// otherwise for a short time slice, which Linux 6.12 and later let preempt longer ones.
class PunctualThread {
 public:
  PunctualThread();

  bool real_time() const { return real_time_; }

  // Gives up real-time priority if sampling takes so much of a core that it could starve the
  // target. Call it often.
  void Restrain(Time now);

  // How long this thread has waited for a core on its way to the instant, if the kernel keeps
  // count. Call it once for each, in order.
  std::optional<Duration> TakeTimeQueued(Time due);

 private:
  UniqueFd schedstat_;
  Duration queued_so_far_{};
  Duration last_queued_{};
  Time last_taken_;
  bool real_time_ = false;
  Time window_start_ = Clock::now();
  Duration cpu_at_window_start_{};
};

}  // namespace stackpoll
