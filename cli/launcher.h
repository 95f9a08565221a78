#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/unique_fd.h"

namespace stackpoll {

// The command itself could not be run.
class CommandError : public Error {
 public:
  CommandError(const std::string& cause, std::string remedy, int exit_status)
      : Error(cause, std::move(remedy)), exit_status_(exit_status) {}
  int exit_status() const { return exit_status_; }

 private:
  int exit_status_;
};

// A child that waits to become the command, so that everything can be checked and set up with its
// pid known. If it is never started, it exits without having run anything.
class LaunchedCommand {
 public:
  // Create it before any thread. `prepare` runs in the child.
  LaunchedCommand(const std::vector<std::string>& command, const std::function<void()>& prepare);

  pid_t pid() const { return pid_; }
  bool started() const { return started_; }

  // Returns once the command has replaced the child. Throws CommandError.
  void Start();

  // Passes on a signal that is meant for the command, and returns whether it was one.
  bool Forward(int signal) const;

  // What a shell would report, or nothing while the command runs. Reaps it.
  std::optional<int> PollExitStatus() const;

 private:
  std::string program_;
  pid_t pid_ = 0;
  UniqueFd link_;  // One byte lets the child go; an errno comes back if exec fails.
  bool started_ = false;
};

}  // namespace stackpoll
