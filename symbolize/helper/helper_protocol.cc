#include "symbolize/helper/helper_protocol.h"

#include <sys/socket.h>

#include <array>

#include "base/wire/codec.h"

namespace stackpoll::helper_protocol {
namespace {

// A message header for one run of bytes, with room for one descriptor.
struct Envelope {
  Envelope(void* bytes, std::size_t size) : part{bytes, size} {}
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;

  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

}  // namespace

bool Send(int socket, const Message& message, int file) {
  std::string bytes;
  wire::Encode(message, bytes);
  for (std::size_t sent = 0; sent < bytes.size();) {
    Envelope envelope(bytes.data() + sent, bytes.size() - sent);
    if (sent == 0 && file >= 0) {
      cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
      rights->cmsg_len = CMSG_LEN(sizeof file);
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(rights), &file, sizeof file);
    } else {
      envelope.header.msg_controllen = 0;
    }
    const ssize_t count = TEMP_FAILURE_RETRY(sendmsg(socket, &envelope.header, MSG_NOSIGNAL));
    if (count < 0) return false;
    sent += static_cast<std::size_t>(count);
  }
  return true;
}

// It never reads past the end of the message, since a descriptor may come with the next one.
std::optional<Received> Receive(int socket) {
  wire::Decoder<Message> decoder;
  UniqueFd file;
  for (;;) {
    if (auto message = decoder.Next()) return Received{std::move(*message), std::move(file)};
    if (decoder.broken()) return std::nullopt;
    std::string bytes(decoder.missing(), '\0');
    Envelope envelope(bytes.data(), bytes.size());
    const ssize_t count =
        TEMP_FAILURE_RETRY(recvmsg(socket, &envelope.header, MSG_WAITALL | MSG_CMSG_CLOEXEC));
    if (count <= 0) return std::nullopt;
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
      file.Reset(fd);
    }
    decoder.Feed({bytes.data(), static_cast<std::size_t>(count)});
  }
}

}  // namespace stackpoll::helper_protocol
