#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace stackpoll {

// Reads fields from untrusted bytes. A read past the end returns zeros and sets failed().
class ByteReader {
 public:
  explicit ByteReader(std::span<const std::byte> bytes) : rest_(bytes) {}

  std::size_t size() const { return rest_.size(); }
  bool empty() const { return rest_.empty(); }
  bool failed() const { return failed_; }
  std::span<const std::byte> rest() const { return rest_; }

  std::span<const std::byte> TakeBytes(std::uint64_t count) {
    failed_ |= count > rest_.size();
    if (failed_) return rest_ = {};
    const std::span<const std::byte> bytes = rest_.first(count);
    rest_ = rest_.subspan(count);
    return bytes;
  }

  void Skip(std::uint64_t count) { TakeBytes(count); }

  template <typename T>
  T Take() {
    static_assert(std::is_trivially_copyable_v<T>);
    T value{};
    const std::span<const std::byte> bytes = TakeBytes(sizeof value);
    if (!bytes.empty()) std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  // Up to a zero byte, which is skipped.
  std::string_view TakeString() {
    const auto length =
        static_cast<std::size_t>(std::ranges::find(rest_, std::byte{0}) - rest_.begin());
    const std::span<const std::byte> bytes = TakeBytes(length + 1);
    return {reinterpret_cast<const char*>(bytes.data()), bytes.empty() ? 0 : length};
  }

  std::uint64_t TakeUleb128() { return TakeLeb128(false); }
  std::int64_t TakeSleb128() { return static_cast<std::int64_t>(TakeLeb128(true)); }

 private:
  std::uint64_t TakeLeb128(bool is_signed) {
    std::uint64_t value = 0;
    for (unsigned shift = 0;; shift += shift < 64 ? 7 : 0) {
      const auto byte = Take<std::uint8_t>();
      if (shift < 64) value |= std::uint64_t{byte & 0x7fU} << shift;
      if ((byte & 0x80U) != 0) continue;
      if (is_signed && (byte & 0x40U) != 0 && shift + 7 < 64) value |= UINT64_MAX << (shift + 7);
      return value;
    }
  }

  std::span<const std::byte> rest_;
  bool failed_ = false;
};

inline std::span<const std::byte> AsBytes(std::string_view text) {
  return std::as_bytes(std::span{text});
}

inline std::string_view AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// The bytes from `offset` on; empty if that is past the end.
inline std::span<const std::byte> BytesFrom(std::span<const std::byte> bytes,
                                            std::uint64_t offset) {
  return bytes.subspan(std::min<std::uint64_t>(offset, bytes.size()));
}

template <typename T>
void AppendValue(std::string& out, const T& value) {
  out.append(AsText(std::as_bytes(std::span{&value, 1})));
}

}  // namespace stackpoll
