#pragma once

#include <atomic>
#include <thread>

#include "base/clock.h"

namespace stackpoll::agent {

// Collecting takes the driver's lock. A thread on a full queue, or in a copy that waits, holds that
// for all but a microsecond at a time, and has kept the agent out for over ten seconds.
class BackOff {
 public:
  // For the agent, around its calls into CUPTI.
  class [[nodiscard]] Claim {
   public:
    explicit Claim(BackOff& way) : way_(way) { way_.claimed_at_ = Clock::now(); }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { way_.claimed_at_ = Time::max(); }

   private:
    BackOff& way_;
  };

  // For the target's threads, outside the driver: pauses if the agent has long been waiting.
  void Yield() const {
    const Time claimed_at = claimed_at_.load(std::memory_order_relaxed);
    if (claimed_at == Time::max()) return;
    thread_local constinit Time last_pause{};
    const Time now = Clock::now();
    if (now < claimed_at + kPatience || now < last_pause + kBetweenPauses) return;
    last_pause = now;
    while (claimed_at_.load() == claimed_at && Clock::now() < now + kLongestPause) {
      std::this_thread::sleep_for(kLongestPause / 20);
    }
  }

 private:
  static constexpr Duration kPatience = std::chrono::milliseconds(30);
  static constexpr Duration kBetweenPauses = std::chrono::milliseconds(10);
  static constexpr Duration kLongestPause = std::chrono::milliseconds(1);

  std::atomic<Time> claimed_at_ = Time::max();
};

}  // namespace stackpoll::agent
