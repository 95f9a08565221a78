#include "gpu/agent/gate.h"

#include <algorithm>
#include <utility>

namespace stackpoll::agent {

std::uint64_t Gate::Enter(void* context) {
  std::unique_lock lock(mutex_);
  if (watching_contexts_ && context != nullptr &&
      std::ranges::find(known_contexts_, context) == known_contexts_.end()) {
    known_contexts_.push_back(context);
    new_contexts_.push_back(context);
    status_.closed = true;
    notify_();
  }
  if (status_.closed) {
    if (!status_.parked_since) status_.parked_since = Clock::now();
    ++status_.parked;
    if (!opened_.wait_for(lock, park_limit_, [this] { return !status_.closed; })) {
      new_contexts_.clear();
      OpenLocked();
    }
    --status_.parked;
  }
  ++status_.in_flight;
  return epoch_;
}

void Gate::Leave(std::uint64_t epoch) {
  const std::lock_guard lock(mutex_);
  if (epoch == epoch_ && --status_.in_flight == 0 && status_.closed && notify_) notify_();
}

void Gate::Forget(void* context) {
  const std::lock_guard lock(mutex_);
  std::erase(known_contexts_, context);
  std::erase(new_contexts_, context);
}

void Gate::Arm(std::function<void()> notify) {
  const std::lock_guard lock(mutex_);
  ++epoch_;
  status_.in_flight = 0;
  notify_ = std::move(notify);
  watching_contexts_ = true;
  known_contexts_.clear();
}

void Gate::IgnoreNewContexts() {
  const std::lock_guard lock(mutex_);
  watching_contexts_ = false;
  new_contexts_.clear();
}

void Gate::Disarm() {
  IgnoreNewContexts();
  const std::lock_guard lock(mutex_);
  notify_ = nullptr;
  OpenLocked();
}

void Gate::Close() {
  const std::lock_guard lock(mutex_);
  status_.closed = true;
}

void Gate::Open() {
  const std::lock_guard lock(mutex_);
  // A context that came while the agent was busy with others keeps it closed for another round.
  if (new_contexts_.empty()) OpenLocked();
}

void Gate::OpenLocked() {
  status_.closed = false;
  status_.parked_since.reset();
  opened_.notify_all();
}

std::vector<void*> Gate::TakeNewContexts() {
  const std::lock_guard lock(mutex_);
  return std::exchange(new_contexts_, {});
}

Gate::Status Gate::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

}  // namespace stackpoll::agent
