#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "gpu/agent/collectors/mailbox.h"

namespace stackpoll::agent {

// Tells the profiler of cuProfilerStart and cuProfilerStop, and holds the calling thread until the
// profiler has acted on it. So a range is sampled whole, however short it is.
class RangeSwitch {
 public:
  explicit RangeSwitch(Mailbox& mailbox) : mailbox_(mailbox) {}

  // For the target's threads. Does nothing unless armed.
  void Switch(bool begins);

  // For the agent. `notify` is called when there is a message to send.
  void Arm(std::function<void()> notify);
  void Disarm();
  void Acknowledge(std::uint32_t number);

 private:
  Mailbox& mailbox_;
  std::mutex mutex_;
  std::condition_variable answered_;
  std::function<void()> notify_;
  bool inside_ = false;
  std::uint32_t posted_ = 0;
  std::uint32_t acknowledged_ = 0;
};

}  // namespace stackpoll::agent
