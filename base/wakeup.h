#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <array>

#include "base/clock.h"
#include "base/error.h"
#include "base/unique_fd.h"

namespace stackpoll {

// Lets any thread end another thread's poll(2).
class Wakeup {
 public:
  Wakeup() : fd_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (!fd_) throw Error("cannot create an eventfd: " + ErrnoText(), "raise `ulimit -n`");
  }

  int fd() const { return fd_.get(); }
  void Signal() const { eventfd_write(fd_.get(), 1); }

  // Waits for Signal(), for `other`, or until `deadline`. Returns whether a signal is pending.
  bool Wait(Time deadline, pollfd other = {.fd = -1}) const {
    std::array<pollfd, 2> events{{{fd(), POLLIN, 0}, other}};
    const timespec timeout = TimeoutUntil(deadline);
    ppoll(events.data(), events.size(), &timeout, nullptr);
    return events[0].revents != 0;
  }

  void Clear() const {
    eventfd_t count = 0;
    eventfd_read(fd_.get(), &count);
  }

 private:
  UniqueFd fd_;
};

}  // namespace stackpoll
