#include "record/launch/launcher.h"

#include <fmt/format.h>
#include <sys/socket.h>

#include <array>

#include "base/argument_vector.h"
#include "base/files/files.h"
#include "base/secrets/secrets.h"
#include "base/text.h"

namespace stackpoll {
namespace {

// exec gives ENOENT also where the file is there, and what is to run it is not.
void CheckInterpreterOf(const std::string& program) {
  UniqueFd file = Contains(program, "/") ? OpenRegularFile(program) : UniqueFd{};
  const std::string folders = Contains(program, "/") ? "" : Environment("PATH").value_or("");
  for (std::string_view rest = folders; !file && !rest.empty();)
    file = OpenRegularFile(fmt::format("{}/{}", TakeUntil(rest, ':'), program));
  if (!file) return;
  std::array<char, 256> start{};
  std::string_view text(start.data(), static_cast<std::size_t>(std::max<ssize_t>(
                                          read(file.get(), start.data(), start.size()), 0)));
  const std::string_view line = TakeUntil(text, '\n');
  const std::string failure = "cannot run " + MaskSecrets(program);
  if (!line.starts_with("#!")) {
    throw CommandError(failure + ": the dynamic loader that it names is missing",
                       "it was built for another system; `ldd` shows what it needs");
  }
  std::string_view words = Trim(line.substr(2));
  if (line.ends_with('\r') && !Contains(words, " "))
    throw CommandError(failure + ": its #! line ends with CR LF", "convert it, as `dos2unix` does");
  throw CommandError(
      fmt::format("{}: its interpreter {} does not exist", failure, TakeUntil(words, ' ')),
      "correct its #! line");
}

}  // namespace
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
  if (cause == ENOENT) CheckInterpreterOf(program_);
  const char* remedy = cause == ENOENT ? "check its name and PATH, or give a path such as ./NAME"
                                       : "check that it is an executable file";
  throw CommandError(fmt::format("cannot run {}: {}", MaskSecrets(program_), ErrnoText(cause)),
                     program_.ends_with(".py") ? "put python3 before it" : remedy);
}

}  // namespace stackpoll
