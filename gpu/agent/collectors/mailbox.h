#pragma once

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gpu/protocol/protocol.h"

namespace stackpoll::agent {

// Where CUPTI's threads and the target's leave messages for the agent's thread to send, so that
// none of them ever touches the socket.
class Mailbox {
 public:
  void Post(protocol::Message message) {
    const std::lock_guard lock(mutex_);
    if (open_) messages_.push_back(std::move(message));
  }

  // The number that stands for `text` in messages posted from now on.
  std::uint32_t Intern(std::string_view text) {
    const std::lock_guard lock(mutex_);
    if (!open_) return 0;
    if (const auto known = names_.find(text); known != names_.end()) return known->second;
    messages_.emplace_back(protocol::Name{std::string{text}});
    return names_.emplace(text, static_cast<std::uint32_t>(names_.size())).first->second;
  }

  std::vector<protocol::Message> Take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(messages_, {});
  }

  // Either way it starts empty. A closed mailbox drops what it is given.
  void SetOpen(bool open) {
    const std::lock_guard lock(mutex_);
    open_ = open;
    messages_.clear();
    names_.clear();
  }

 private:
  std::mutex mutex_;
  bool open_ = false;
  std::vector<protocol::Message> messages_;
  std::map<std::string, std::uint32_t, std::less<>> names_;
};

}  // namespace stackpoll::agent
