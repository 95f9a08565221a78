#include "sampler/timer_cost.h"

#include <sys/timerfd.h>

#include <algorithm>
#include <array>

#include "base/unique_fd.h"

namespace stackpoll {

Duration MeasureTimerCost() {
  // The hardware is set only for a timer that comes before all others. Tries without that are
  // quick, so unless they were spaced, all could fall into the moment before one tick.
  constexpr Duration kSpacing = std::chrono::microseconds(25);
  constexpr itimerspec kSoon{.it_interval = {}, .it_value = {.tv_sec = 0, .tv_nsec = 50'000}};
  constexpr itimerspec kNever{};
  const UniqueFd timer{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
  std::array<Duration, 24> costs{};
  for (Duration& cost : costs) {
    const Time began = Clock::now();
    timerfd_settime(timer.get(), 0, &kSoon, nullptr);
    timerfd_settime(timer.get(), 0, &kNever, nullptr);
    cost = Clock::now() - began;
    while (Clock::now() < began + kSpacing) {
    }
  }
  std::ranges::sort(costs);
  return costs[costs.size() * 3 / 4];
}

}  // namespace stackpoll
