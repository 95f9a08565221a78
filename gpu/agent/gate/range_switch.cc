#include "gpu/agent/gate/range_switch.h"

#include "base/clock.h"

namespace stackpoll::agent {
namespace {

constexpr Duration kRangeAnswerLimit = std::chrono::milliseconds(100);

}  // namespace

void RangeSwitch::Switch(bool begins) {
  std::unique_lock lock(mutex_);
  if (!notify_ || std::exchange(inside_, begins) == begins) return;
  // A profiler that is suspended costs one wait, and not one for each call.
  const bool answering = acknowledged_ == posted_;
  mailbox_.Post(protocol::Range{++posted_, MonotonicNs(Clock::now()), begins});
  notify_();
  if (!answering) return;
  answered_.wait_for(lock, kRangeAnswerLimit,
                     [this, ours = posted_] { return !notify_ || acknowledged_ >= ours; });
}

void RangeSwitch::Arm(std::function<void()> notify) {
  const std::lock_guard lock(mutex_);
  notify_ = std::move(notify);
  inside_ = false;
  acknowledged_ = posted_;
}

void RangeSwitch::Disarm() {
  const std::lock_guard lock(mutex_);
  notify_ = nullptr;
  answered_.notify_all();
}

void RangeSwitch::Acknowledge(std::uint32_t number) {
  const std::lock_guard lock(mutex_);
  acknowledged_ = number;
  answered_.notify_all();
}

}  // namespace stackpoll::agent
