#pragma once

#include <sys/signalfd.h>

#include "base/error.h"
#include "base/unique_fd.h"

namespace stackpoll {

inline UniqueFd OpenSignalFd(const sigset_t& signals) {
  UniqueFd fd{signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};
  if (!fd) throw Error("cannot create a signalfd: " + ErrnoText(), "raise `ulimit -n`");
  return fd;
}

}  // namespace stackpoll
