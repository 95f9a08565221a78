#pragma once

#include <sys/epoll.h>

#include <array>

#include "base/unique_fd.h"

namespace stackpoll {

// A descriptor that becomes readable when any of several others does. One leaves by being closed.
class PollSet {
 public:
  int fd() const { return fd_.get(); }

  bool Add(int member) const {
    epoll_event event{.events = EPOLLIN | EPOLLET};
    return epoll_ctl(fd(), EPOLL_CTL_ADD, member, &event) == 0;
  }

  // It stays unreadable until a member has something new.
  void Clear() const {
    std::array<epoll_event, 64> events{};
    while (epoll_wait(fd(), events.data(), events.size(), 0) == std::ssize(events)) {
    }
  }

 private:
  UniqueFd fd_{epoll_create1(EPOLL_CLOEXEC)};
};

}  // namespace stackpoll
