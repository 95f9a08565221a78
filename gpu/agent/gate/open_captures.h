#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

namespace stackpoll::agent {

// A stream capture, as one call shows it.
struct Capture {
  const void* stream = nullptr;  // The same in all threads for one stream, and for no other.
  // The driver's. Nothing if the stream is in no capture, in an invalidated one, or could not be
  // asked.
  std::optional<std::uint64_t> id;

  bool Is(const Capture& other) const { return stream == other.stream || (id && id == other.id); }
};

// The stream captures that are known to be open. Several threads and streams can launch into one,
// and any of them may be the first to show it. Not thread-safe.
class OpenCaptures {
 public:
  void Add(const Capture& capture) {
    const auto same = [&](const Capture& open) { return open.Is(capture); };
    if (std::ranges::none_of(open_, same)) open_.push_back(capture);
  }

  void Remove(const Capture& capture) {
    std::erase_if(open_, [&](const Capture& open) { return open.Is(capture); });
  }

  int count() const { return static_cast<int>(open_.size()); }

 private:
  std::vector<Capture> open_;
};

}  // namespace stackpoll::agent
