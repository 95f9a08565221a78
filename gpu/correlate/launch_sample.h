#pragma once

#include "base/clock.h"
#include "unwind/call_stack.h"

namespace stackpoll {

// A protocol::Launch that has been unwound.
struct LaunchSample {
  std::uint32_t call = 0;
  Time time;
  std::int64_t tid = 0;
  double probability = 1;
  CallStack stack;
};

}  // namespace stackpoll
