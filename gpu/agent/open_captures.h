#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <thread>
#include <vector>

namespace stackpoll::agent {

// The driver's number for a stream capture; nothing if it could not be had.
using CaptureId = std::optional<std::uint64_t>;

// The stream captures that are known to be open. Several threads can launch into one, and any of
// them may be the first to show it. Not safe for threads.
class OpenCaptures {
 public:
  // The calling thread has begun this one, or is found to be in it.
  void Add(CaptureId id) {
    if (id && std::ranges::find(open_, id, &Capture::id) != open_.end()) return;
    open_.push_back({id, std::this_thread::get_id()});
  }

  // Without an id, it is taken to be the calling thread's, or else the oldest.
  void Remove(CaptureId id) {
    const std::thread::id thread = std::this_thread::get_id();
    if (id) {
      std::erase_if(open_,
                    [&](const Capture& c) { return c.id ? c.id == id : c.thread == thread; });
    } else if (!open_.empty()) {
      const auto own = std::ranges::find(open_, thread, &Capture::thread);
      open_.erase(own != open_.end() ? own : open_.begin());
    }
  }

  int count() const { return static_cast<int>(open_.size()); }

 private:
  struct Capture {
    CaptureId id;
    std::thread::id thread;
  };
  std::vector<Capture> open_;
};

}  // namespace stackpoll::agent
