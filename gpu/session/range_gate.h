#pragma once

#include <mutex>

#include "sampler/sampler.h"

namespace stackpoll {

// Keeps a sampler paused unless some process is between cuProfilerStart and cuProfilerStop.
class RangeGate {
 public:
  explicit RangeGate(Sampler& sampler) : sampler_(sampler) { sampler_.Pause(); }

  void Switch(bool begins) {
    const std::lock_guard lock(mutex_);
    if (begins ? inside_++ > 0 : --inside_ > 0) return;
    if (begins) return sampler_.Resume();
    sampler_.Pause();
    // An instant that has begun, or a perf stream that is left open, would see what comes after the
    // range.
    sampler_.AwaitRest(kRestLimit);
  }

  bool open() const {
    const std::lock_guard lock(mutex_);
    return inside_ > 0;
  }

 private:
  // The calling thread waits no longer than this for an answer.
  static constexpr Duration kRestLimit = std::chrono::milliseconds(100);

  Sampler& sampler_;
  mutable std::mutex mutex_;
  int inside_ = 0;
};

}  // namespace stackpoll
