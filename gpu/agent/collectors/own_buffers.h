#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/clock.h"

namespace stackpoll::agent {

// The activity buffers that we have lent to CUPTI. It can also return an earlier tool's to us.
class OwnBuffers {
 public:
  static constexpr std::size_t kBytes = 256 << 10;

  // Null if memory is short.
  std::uint8_t* New(std::uint64_t records_before) {
    const std::lock_guard lock(mutex_);
    try {
      auto buffer = std::make_unique_for_overwrite<Buffer>();
      buffer->asked_for = Clock::now();
      buffer->records_before = records_before;
      std::uint8_t* bytes = buffer->bytes.data();
      buffers_.emplace(bytes, std::move(buffer));
      return bytes;
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
  }

  void Free(std::uint8_t* bytes) {
    const std::lock_guard lock(mutex_);
    buffers_.erase(bytes);
  }

  // When CUPTI requested the buffer. All work recorded in it was launched after that.
  Time AskedFor(std::uint8_t* bytes) {
    const std::lock_guard lock(mutex_);
    const auto found = buffers_.find(bytes);
    return found != buffers_.end() ? found->second->asked_for : Clock::now();
  }

  // How many records had been read when the oldest was asked for. Nothing if there is none.
  std::optional<std::uint64_t> RecordsBeforeOldest() {
    const std::lock_guard lock(mutex_);
    if (buffers_.empty()) return std::nullopt;
    std::uint64_t least = UINT64_MAX;
    for (const auto& [bytes, buffer] : buffers_) least = std::min(least, buffer->records_before);
    return least;
  }

  // When the oldest buffer was requested, or `otherwise` if that is earlier.
  Time OldestAskedFor(Time otherwise) {
    const std::lock_guard lock(mutex_);
    for (const auto& [bytes, buffer] : buffers_) otherwise = std::min(otherwise, buffer->asked_for);
    return otherwise;
  }

  // Never destroyed, since CUPTI may call while the process exits.
  static OwnBuffers& Get() {
    static auto* const buffers = new OwnBuffers;
    return *buffers;
  }

 private:
  struct Buffer {
    std::array<std::uint8_t, kBytes> bytes;
    Time asked_for;
    std::uint64_t records_before;
  };
  std::mutex mutex_;
  std::map<std::uint8_t*, std::unique_ptr<Buffer>> buffers_;
};

}  // namespace stackpoll::agent
