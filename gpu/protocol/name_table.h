#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <utility>

namespace stackpoll {

// The strings that one agent has defined with Name messages. AgentLink adds them, and the later
// stages read them from their own threads.
class NameTable {
 public:
  void Add(std::string text) {
    const std::lock_guard lock(mutex_);
    names_.push_back(std::move(text));
  }

  // Null for an undefined number. A string never moves or changes once it has been added.
  const std::string* Find(std::uint32_t number) const {
    const std::lock_guard lock(mutex_);
    return number < names_.size() ? &names_[number] : nullptr;
  }

 private:
  mutable std::mutex mutex_;
  std::deque<std::string> names_;
};

}  // namespace stackpoll
