#include "tests/support/child.h"

#include <grp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <thread>

#include "base/argument_vector.h"
#include "base/files/files.h"
#include "base/text.h"
#include "process/procfs.h"

namespace stackpoll::test {
namespace {

std::string Contents(const UniqueFd& file) {
  return ReadFile("/proc/self/fd/" + std::to_string(file.get())).value_or("");
}

[[noreturn]] void Execute(const Words& command, const ChildOptions& options) {
  const std::vector<char*> arguments = ArgumentVector(command);
  for (const std::string& entry : options.environment) putenv(const_cast<char*>(entry.c_str()));
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  const bool ready = (options.directory.empty() || chdir(options.directory.c_str()) == 0) &&
                     (!options.user || (setgroups(0, nullptr) == 0 && setgid(*options.user) == 0 &&
                                        setuid(*options.user) == 0));
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // Under Yama, the profiler is only a sibling.
  if (options.before_exec) options.before_exec();
  if (ready) execvp(arguments[0], arguments.data());
  _exit(99);
}

}  // namespace

Child::Child(const Words& command, const ChildOptions& options)
    : out_(memfd_create("out", MFD_CLOEXEC)), err_(memfd_create("err", MFD_CLOEXEC)) {
  fcntl(out_.get(), F_SETFL, O_APPEND);
  fcntl(err_.get(), F_SETFL, O_APPEND);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::runtime_error("pipe failed");
  const UniqueFd until_exec{ends[0]};
  UniqueFd held_by_child{ends[1]};
  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error("fork failed");
  if (pid_ > 0) {
    // A signal that is sent sooner would meet the test's own dispositions and process group.
    held_by_child.Reset();
    char none = 0;
    static_cast<void>(TEMP_FAILURE_RETRY(read(until_exec.get(), &none, 1)));
    return;
  }
  dup2(out_.get(), STDOUT_FILENO);
  dup2(err_.get(), STDERR_FILENO);
  Execute(command, options);
}

Child::~Child() {
  if (reaped_) return;
  if (std::uncaught_exceptions() > 0 && StateLetter(pid_) == 'Z') {
    int status = 0;
    waitpid(pid_, &status, 0);
    std::printf("process %d had ended with wait status %#x: %s\n", pid_, status,
                Contents(err_).c_str());
    return;
  }
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Child::Signal(int signal) const {
  if (!reaped_) kill(pid_, signal);
}

std::string Child::AwaitOutput(const std::string& text) const {
  Eventually([&] { return Contains(Contents(out_), text) || StateLetter(pid_) == 'Z'; });
  if (!Eventually([&] { return Contains(Contents(out_), text); }, std::chrono::seconds(1))) {
    throw std::runtime_error("the child never printed '" + text + "': " + Contents(err_));
  }
  return Contents(out_);
}

Outcome Child::Wait(Duration limit) {
  int status = 0;
  reaped_ = Eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; }, limit);
  if (!reaped_) throw std::runtime_error("the child did not end: " + Contents(err_));
  return {WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), Contents(out_),
          Contents(err_)};
}

Outcome Child::Terminate() {
  Signal(SIGTERM);
  return Wait(std::chrono::seconds(30));
}

std::string Which(const std::string& program) {
  const std::string folders = Environment("PATH").value_or("") + ":/usr/sbin:/sbin";
  for (std::string_view rest = folders; !rest.empty();) {
    std::string path = std::filesystem::path(TakeUntil(rest, ':')) / program;
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

std::vector<pid_t> ChildrenNamed(pid_t pid, std::string_view name) {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string status = ReadFile(entry.path() / "status").value_or("");
    if (StatusNumber(status, "PPid") == pid && StatusField(status, "Name") == name) {
      children.push_back(static_cast<pid_t>(StatusNumber(status, "Pid")));
    }
  }
  return children;
}

char StateLetter(pid_t pid) {
  const std::string status = ReadFile("/proc/" + std::to_string(pid) + "/status").value_or("");
  const std::string_view state = StatusField(status, "State");
  return state.empty() ? '?' : state.front();
}

}  // namespace stackpoll::test
