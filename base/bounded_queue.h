#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include "base/clock.h"

namespace stackpoll {

// Carries work between pipeline stages. Each item has a weight (roughly its bytes), and the queue
// is full while the weights add up to its capacity.
template <typename T>
class BoundedQueue {
 public:
  explicit BoundedQueue(std::size_t capacity) : capacity_(capacity) {}

  // Waits for room. Items pushed after Close() are dropped.
  void Push(T item, std::size_t weight) {
    std::unique_lock lock(mutex_);
    has_room_.wait(lock, [&] { return closed_ || weight_ < capacity_; });
    Append(std::move(item), weight);
    Announce();
  }

  // For a producer that must never wait, and that checks full() before it starts on an item.
  void PushWithoutWaiting(T item, std::size_t weight) {
    PushQuietly(std::move(item), weight);
    Announce();
  }

  // As PushWithoutWaiting(), but a waiting consumer is not woken until Announce().
  void PushQuietly(T item, std::size_t weight) {
    const std::lock_guard lock(mutex_);
    Append(std::move(item), weight);
  }
  void Announce() { has_item_.notify_one(); }

  // Returns nothing on a timeout, and once the queue is closed and empty.
  std::optional<T> Pop(Duration timeout) {
    std::unique_lock lock(mutex_);
    has_item_.wait_for(lock, timeout, [&] { return closed_ || !items_.empty(); });
    return TakeFirst();
  }

  std::optional<T> TryPop() {
    const std::lock_guard lock(mutex_);
    return TakeFirst();
  }

  // Lets items accumulate for up to `time`, so that the consumer is not woken for each.
  void Gather(Duration time) {
    std::unique_lock lock(mutex_);
    has_room_.wait_for(lock, time, [&] { return closed_ || !items_.empty(); });
  }

  void Close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    has_item_.notify_all();
    has_room_.notify_all();
  }

  bool full() const {
    const std::lock_guard lock(mutex_);
    return weight_ >= capacity_;
  }

  bool finished() const {
    const std::lock_guard lock(mutex_);
    return closed_ && items_.empty();
  }

 private:
  std::optional<T> TakeFirst() {
    if (items_.empty()) return std::nullopt;
    std::optional<T> item = std::move(items_.front().first);
    weight_ -= items_.front().second;
    items_.pop_front();
    has_room_.notify_all();
    return item;
  }

  void Append(T item, std::size_t weight) {
    if (closed_) return;
    items_.emplace_back(std::move(item), weight);
    weight_ += weight;
    if (weight_ >= capacity_) has_room_.notify_all();  // Ends a Gather().
  }

  const std::size_t capacity_;
  mutable std::mutex mutex_;
  std::condition_variable has_item_;
  std::condition_variable has_room_;
  std::deque<std::pair<T, std::size_t>> items_;
  std::size_t weight_ = 0;
  bool closed_ = false;
};

}  // namespace stackpoll
