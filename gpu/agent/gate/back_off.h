#pragma once

#include <atomic>
#include <thread>

#include "base/clock.h"

namespace stackpoll::agent {

// Makes the target's threads back off while the agent is starved of the driver's lock, which
// collecting needs. A thread on a full queue, or in a blocking copy, releases that lock for only a
// microsecond at a time, and has starved the agent for over ten seconds.
class BackOff {
 public:
  // For the agent, around its calls into CUPTI.
  class [[nodiscard]] Claim {
   public:
    explicit Claim(BackOff& back_off) : back_off_(back_off) {
      back_off_.claimed_at_ = Clock::now();
    }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { back_off_.claimed_at_ = Time::max(); }

   private:
    BackOff& back_off_;
  };

  // For the target's threads, outside the driver: pauses if the agent has long been waiting.
  void Yield() const {
    const Time claimed_at = claimed_at_.load(std::memory_order_relaxed);
    if (claimed_at == Time::max()) return;
    thread_local constinit Time last_pause{};
    const Time now = Clock::now();
    if (now < claimed_at + kStarvedAfter || now < last_pause + kBetweenPauses) return;
    last_pause = now;
    while (claimed_at_.load() == claimed_at && Clock::now() < now + kLongestPause) {
      std::this_thread::sleep_for(kLongestPause / 20);
    }
  }

 private:
  static constexpr Duration kStarvedAfter = std::chrono::milliseconds(30);
  static constexpr Duration kBetweenPauses = std::chrono::milliseconds(10);
  static constexpr Duration kLongestPause = std::chrono::milliseconds(1);

  std::atomic<Time> claimed_at_ = Time::max();
};

}  // namespace stackpoll::agent
