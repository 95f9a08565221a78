#pragma once

#include <csignal>
#include <optional>

#include "base/clock.h"
#include "base/unique_fd.h"

namespace stackpoll {

// Turns the signals that could end or suspend us into events, so that none of them takes effect
// while a thread of the target is stopped. Create it before any thread.
class Signals {
 public:
  Signals();

  // Waits for a signal, until `deadline` or until `other_fd` (-1 for none) is readable.
  std::optional<int> Wait(Time deadline, int other_fd = -1) const;

  // Puts back what we inherited, for a launched command.
  void Restore() const;

 private:
  sigset_t inherited_mask_{};
  struct sigaction inherited_child_action_ {};
  UniqueFd fd_;
};

}  // namespace stackpoll
