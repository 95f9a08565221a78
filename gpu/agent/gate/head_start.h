#pragma once

#include <atomic>
#include <cstdint>

#include "base/clock.h"

namespace stackpoll::agent {

// At each attach CUPTI finishes starting inside the first launch, and what it frees there stays in
// that thread's malloc arena. Letting the same thread go first keeps that to one arena.
class HeadStart {
 public:
  static constexpr Duration kLength = std::chrono::milliseconds(3);

  // How long this thread must delay a launch that may be the first. Always zero for the thread that
  // asked first.
  Duration DelayFor(std::int32_t tid) {
    std::int32_t leader = 0;
    return leader_.compare_exchange_strong(leader, tid) || leader == tid ? Duration{} : kLength;
  }

 private:
  std::atomic<std::int32_t> leader_ = 0;
};

}  // namespace stackpoll::agent
