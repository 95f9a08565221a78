#include "gpu/agent/gate/gate.h"

#include <algorithm>
#include <utility>

namespace stackpoll::agent {

Gate::Ticket Gate::Enter(void* context, bool is_launch) {
  std::unique_lock lock(mutex_);
  const bool capturing = status_.captures > 0;
  if (watching_contexts_ && !capturing && context != nullptr &&
      std::ranges::find(known_contexts_, context) == known_contexts_.end() &&
      Clock::now() >= quiet_until_) {
    known_contexts_.push_back(context);
    new_contexts_.push_back(context);
    status_.closed = true;
    notify_();
  }
  const bool parks = status_.closed && !capturing;
  if (parks) Park(lock);
  const Ticket ticket{epoch_, round_, is_launch && status_.expecting_warm_up && !capturing};
  ++status_.in_flight;
  if (ticket.warms_up && status_.warming_up++ == 0) status_.warming_up_since = Clock::now();
  if ((parks || ticket.warms_up) && notify_) notify_();
  return ticket;
}

void Gate::Park(std::unique_lock<std::mutex>& lock) {
  if (!status_.parked_since) status_.parked_since = Clock::now();
  ++status_.parked;
  const std::uint64_t passes = passes_;
  if (!opened_.wait_for(lock, park_limit_, [&] { return !status_.closed || passes_ != passes; })) {
    new_contexts_.clear();
    OpenLocked();
  }
  --status_.parked;
  if (passes_ != passes) --status_.passing;
}

void Gate::Leave(const Ticket& ticket) {
  const std::lock_guard lock(mutex_);
  if (ticket.epoch != epoch_) return;
  --status_.in_flight;
  if (ticket.round != round_ && calls_before_closing_ > 0 && --calls_before_closing_ == 0)
    status_.closed = true;
  if (ticket.warms_up) {
    --status_.warming_up;
    status_.expecting_warm_up = false;
  }
  if ((ticket.warms_up || (status_.closed && status_.drained())) && notify_) notify_();
}

void Gate::NoteCapture(const Capture& capture) {
  const std::lock_guard lock(mutex_);
  captures_.Add(capture);
  status_.captures = captures_.count();
}

void Gate::EndCapture(const Capture& capture) {
  const std::lock_guard lock(mutex_);
  captures_.Remove(capture);
  status_.captures = captures_.count();
}

void Gate::ForgetCaptures() {
  const std::lock_guard lock(mutex_);
  captures_ = {};
  status_.captures = 0;
}

void Gate::ExpectWarmUp() {
  const std::lock_guard lock(mutex_);
  status_.expecting_warm_up = true;
}

void Gate::Forget(void* context) {
  const std::lock_guard lock(mutex_);
  std::erase(known_contexts_, context);
  std::erase(new_contexts_, context);
}

void Gate::Arm(std::function<void()> notify, Time quiet_until) {
  const std::lock_guard lock(mutex_);
  ++epoch_;
  status_.in_flight = status_.warming_up = 0;
  status_.expecting_warm_up = false;
  notify_ = std::move(notify);
  watching_contexts_ = true;
  quiet_until_ = quiet_until;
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

void Gate::CloseAfterCurrentCalls() {
  const std::lock_guard lock(mutex_);
  ++round_;
  calls_before_closing_ = status_.in_flight;
  if (calls_before_closing_ == 0) status_.closed = true;
}

void Gate::PassParkedCalls() {
  const std::lock_guard lock(mutex_);
  ++passes_;
  status_.passing = status_.parked;
  opened_.notify_all();
}

void Gate::Open() {
  const std::lock_guard lock(mutex_);
  // A context that came while the agent was busy with others keeps it closed for another round.
  if (new_contexts_.empty()) OpenLocked();
}

void Gate::OpenLocked() {
  status_.closed = false;
  calls_before_closing_ = 0;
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
