#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/unique_fd.h"

namespace stackpoll {

// When launching, as for env(1).
inline constexpr int kExitOwnFailure = 125;
inline constexpr int kExitCannotRun = 126;
inline constexpr int kExitNotFound = 127;

// The command itself could not be run. The child exits with the status for that.
class CommandError : public Error {
 public:
  using Error::Error;
};

// A child that waits to become the command, so that everything can be checked and set up with its
// pid known. If it is never started, it exits without having run anything.
class LaunchedCommand {
 public:
  // Create it before any thread. `prepare` runs in the child, which `fork_child` makes.
  LaunchedCommand(const std::vector<std::string>& command, const std::function<void()>& prepare,
                  const std::function<pid_t()>& fork_child = fork);

  pid_t pid() const { return pid_; }
  bool started() const { return started_; }

  // Returns once the command has replaced the child. Throws CommandError.
  void Start();

 private:
  std::string program_;
  pid_t pid_ = 0;
  UniqueFd link_;  // One byte lets the child go; an errno comes back if exec fails.
  bool started_ = false;
};

}  // namespace stackpoll
