#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <stdexcept>
#include <string>

#include "base/unique_fd.h"

namespace stackpoll::test {

// A socket on this machine's loopback address, at a port that the kernel chooses.
struct LocalPort {
  LocalPort() {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(socket.get(), generic, size) != 0 || listen(socket.get(), 8) != 0 ||
        getsockname(socket.get(), generic, &size) != 0) {
      throw std::runtime_error("cannot listen on the loopback address");
    }
    number = std::to_string(ntohs(address.sin_port));
  }

  UniqueFd socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string number;
};

}  // namespace stackpoll::test
