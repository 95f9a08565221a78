#include "gpu/protocol/protocol.h"

#include <cstring>
#include <type_traits>
#include <utility>

#include "base/byte_reader.h"

namespace stackpoll::protocol {
namespace {

template <typename T>
void Put(const T& value, std::string& out) {
  if constexpr (std::is_scalar_v<T>) {
    AppendValue(out, value);
  } else if constexpr (requires { value.fields(); }) {
    std::apply([&](const auto&... field) { (Put(field, out), ...); }, value.fields());
  } else {
    Put(static_cast<std::uint32_t>(value.size()), out);
    if constexpr (std::is_same_v<T, std::string>) {
      out += value;
    } else {
      for (const auto& item : value) Put(item, out);
    }
  }
}

template <typename T>
bool Take(std::string_view& in, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    std::uint8_t byte = 0;
    const bool taken = Take(in, byte);
    value = byte != 0;
    return taken;
  } else if constexpr (std::is_scalar_v<T>) {
    if (in.size() < sizeof value) return false;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is read by its size.
    std::memcpy(&value, in.data(), sizeof value);
    in.remove_prefix(sizeof value);
    return true;
  } else if constexpr (requires { value.fields(); }) {
    return std::apply([&](auto&... field) { return (Take(in, field) && ...); }, value.fields());
  } else {
    std::uint32_t size = 0;
    if (!Take(in, size) || size > in.size()) return false;
    if constexpr (std::is_same_v<T, std::string>) {
      value = in.substr(0, size);
      in.remove_prefix(size);
    } else {
      for (; size > 0; --size) {
        if (!Take(in, value.emplace_back())) return false;
      }
    }
    return true;
  }
}

template <std::size_t kType = 0>
std::optional<Message> DecodeBody(std::uint32_t type, std::string_view body) {
  if constexpr (kType == std::variant_size_v<Message>) {
    return std::nullopt;
  } else {
    if (type != kType) return DecodeBody<kType + 1>(type, body);
    std::variant_alternative_t<kType, Message> message;
    if (!Take(body, message) || !body.empty()) return std::nullopt;
    return message;
  }
}

}  // namespace

void Encode(const Message& message, std::string& out) {
  const std::size_t header = out.size();
  Put(std::uint32_t{0}, out);
  Put(static_cast<std::uint32_t>(message.index()), out);
  const std::size_t body = out.size();
  std::visit([&](const auto& alternative) { Put(alternative, out); }, message);
  const auto size = static_cast<std::uint32_t>(out.size() - body);
  std::memcpy(out.data() + header, &size, sizeof size);
}

void Decoder::Feed(std::string_view bytes) {
  buffer_.erase(0, std::exchange(consumed_, 0));
  buffer_ += bytes;
}

std::optional<Message> Decoder::Next() {
  std::string_view in = std::string_view{buffer_}.substr(consumed_);
  std::uint32_t size = 0;
  std::uint32_t type = 0;
  if (broken_ || !Take(in, size) || !Take(in, type)) return std::nullopt;
  broken_ = size > kMaxMessageBytes;
  if (broken_ || in.size() < size) return std::nullopt;
  consumed_ = buffer_.size() - in.size() + size;
  std::optional<Message> message = DecodeBody(type, in.substr(0, size));
  broken_ = !message;
  return message;
}

}  // namespace stackpoll::protocol
