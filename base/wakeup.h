#pragma once

#include <sys/eventfd.h>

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
  void Clear() const {
    eventfd_t count = 0;
    eventfd_read(fd_.get(), &count);
  }

 private:
  UniqueFd fd_;
};

}  // namespace stackpoll
