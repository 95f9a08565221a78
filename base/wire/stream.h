// A stream of messages: each is a FrameHeader and a body. `Message` is a std::variant of structs
// with STACKPOLL_MESSAGE. One file of each protocol includes base/wire/codec.h and instantiates the
// templates, so that no other has to compile protozero.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace stackpoll::wire {

struct FrameHeader {
  std::uint32_t size = 0;  // Of the body.
  std::uint32_t type = 0;
};

// The limit on a body, and also on the memory that its vectors take once it is decoded.
inline constexpr std::size_t kMaxMessageBytes = 128 << 20;

// Appends one message to `out`.
template <typename Message>
void Encode(const Message& message, std::string& out);

// Cuts a stream of untrusted bytes into messages, and skips those of unknown types.
template <typename Message>
class Decoder {
 public:
  void Feed(std::string_view bytes) {
    buffer_.erase(0, std::exchange(consumed_, 0));
    buffer_ += bytes;
  }

  // Nothing if more bytes are needed, or if the stream is broken().
  std::optional<Message> Next();

  // True after a message that is malformed or too large.
  bool broken() const { return broken_; }

  // After Next() has returned nothing: how many bytes would complete the header or the body.
  std::size_t missing() const { return missing_; }

 private:
  std::string buffer_;
  std::size_t consumed_ = 0;
  std::size_t missing_ = 0;
  bool broken_ = false;
};

}  // namespace stackpoll::wire
