#pragma once

#include <optional>

#include "sampler/capture.h"

namespace stackpoll {

// A stop is drawn to system calls: see "The bias of a stop" in docs/design/capture.md. The kernel's
// ticks are not, so they tell how many of one thread's stops should be in calls.
class CallExcess {
 public:
  // Call for each stop, after the thread has been released. True for as many as are too many.
  bool IsExcess(const Captured& stop, const ThreadWatch& watch);

 private:
  std::optional<ProcStat> first_;
  double stops_ = 0;
  double in_calls_ = 0;
  double marked_ = 0;
};

}  // namespace stackpoll
