#include "record/launch/launcher.h"

#include <fmt/format.h>
#include <sys/socket.h>

#include <array>

#include "base/argument_vector.h"
#include "base/secrets/secrets.h"

namespace stackpoll {
namespace {

[[noreturn]] void BecomeCommand(const std::vector<std::string>& command, int link,
                                const std::function<void()>& prepare) {
  char go = 0;
  if (TEMP_FAILURE_RETRY(read(link, &go, 1)) == 1) {
    const std::vector<char*> arguments = ArgumentVector(command);
    prepare();
    execvp(arguments.front(), arguments.data());
    const int cause = errno;
    send(link, &cause, sizeof cause, MSG_NOSIGNAL);
    _exit(cause == ENOENT ? kExitNotFound : kExitCannotRun);
  }
  _exit(kExitOwnFailure);
}

}  // namespace

LaunchedCommand::LaunchedCommand(const std::vector<std::string>& command,
                                 const std::function<void()>& prepare,
                                 const std::function<pid_t()>& fork_child)
    : program_(command.front()) {
  std::array<int, 2> ends{-1, -1};
  const bool linked = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0;
  link_.Reset(ends[0]);
  const UniqueFd child_end{ends[1]};
  pid_ = linked ? fork_child() : -1;
  if (pid_ < 0) throw Error("cannot start a process: " + ErrnoText(), "check `ulimit -u` and `-n`");
  if (pid_ > 0) return;
  link_.Reset();
  BecomeCommand(command, child_end.get(), prepare);
}

void LaunchedCommand::Start() {
  send(link_.get(), "", 1, MSG_NOSIGNAL);
  int cause = 0;
  started_ = TEMP_FAILURE_RETRY(read(link_.get(), &cause, sizeof cause)) != sizeof cause;
  if (started_) return;
  throw CommandError(fmt::format("cannot run {}: {}", MaskSecrets(program_), ErrnoText(cause)),
                     cause == ENOENT ? "check its name and PATH, or give a path such as ./NAME"
                                     : "check that it is an executable file");
}

}  // namespace stackpoll
