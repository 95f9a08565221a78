#include "symbolize/helper/helper_protocol.h"

#include <sys/socket.h>

#include <array>

#include "base/byte_reader.h"

namespace stackpoll::helper_protocol {
namespace {

constexpr std::uint32_t kLongestMessage = 64 << 20;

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

bool Send(int socket, const std::vector<std::string>& words, int file) {
  std::string body;
  for (const std::string& word : words) body.append(word.c_str()).push_back('\0');
  std::string bytes;
  AppendValue(bytes, static_cast<std::uint32_t>(body.size()));
  bytes += body;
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

std::optional<Message> Receive(int socket) {
  std::uint32_t size = 0;
  Envelope envelope(&size, sizeof size);
  const ssize_t count =
      TEMP_FAILURE_RETRY(recvmsg(socket, &envelope.header, MSG_WAITALL | MSG_CMSG_CLOEXEC));
  if (count != sizeof size || size > kLongestMessage) return std::nullopt;
  Message message;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) {
    int file = -1;
    std::memcpy(&file, CMSG_DATA(rights), sizeof file);
    message.file.Reset(file);
  }
  std::string body(size, '\0');
  for (std::size_t got = 0; got < size;) {
    const ssize_t more = TEMP_FAILURE_RETRY(recv(socket, body.data() + got, size - got, 0));
    if (more <= 0) return std::nullopt;
    got += static_cast<std::size_t>(more);
  }
  for (ByteReader reader(AsBytes(body)); !reader.empty();) {
    message.words.emplace_back(reader.TakeString());
  }
  return message;
}

}  // namespace stackpoll::helper_protocol
