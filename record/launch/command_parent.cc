#include "record/launch/command_parent.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <thread>

#include "base/descriptors.h"
#include "base/files/files.h"
#include "process/rank.h"

namespace stackpoll {
namespace {

using LinkMessage = LaunchLink::Message;

// `pkill -f` must find this process if it finds the command, and not if it finds stackpoll alone.
void TakeCommandLine(const std::vector<std::string>& command) {
  const ProcStat stat = ParseStat(ReadFile("/proc/self/stat").value_or(""));
  const std::uintptr_t start = stat.arguments_start;
  const std::uintptr_t end = stat.arguments_end;
  if (start == 0 || end <= start) return;
  std::string line = fmt::format("sp-parent {}", fmt::join(command, " "));
  line.resize(end - start - 1);
  line.copy(reinterpret_cast<char*>(start), line.size());
}

class CommandParent {
 public:
  CommandParent(LaunchLink& link, pid_t recorder, pid_t command)
      : link_(link), state_(link.state()), recorder_(recorder), command_(command) {
    // The command was not there for these, so the relay has to pass them on.
    signals_.Take();
    prctl(PR_SET_PDEATHSIG, kLaunchWakeSignal);
    state_.parent = getpid();
    state_.command = command;
  }

  // Even without the relay it stays for the recorder, which must remain the command's ancestor.
  void Run() {
    while (FollowCommand() && (link_.fd() >= 0 || getppid() == recorder_)) {
      signals_.Wait(Time::max(), link_.fd());
      const bool flush = link_.Receive().has_value();
      for (const SignalInfo& signal : signals_.Take()) {
        if (IsSelfCaused(signal) || static_cast<pid_t>(signal.ssi_pid) == state_.relay) continue;
        link_.Send({LinkMessage::Kind::kReceipt, {Receiver::kParent, signal}});
      }
      if (flush) link_.Send({LinkMessage::Kind::kFlush});
    }
  }

 private:
  // Returns false once it has ended.
  bool FollowCommand() {
    constexpr int kKilledBySignal = 128;
    int status = 0;
    while (waitpid(command_, &status, WNOHANG | WUNTRACED | WCONTINUED) == command_) {
      state_.stop_signal = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
      if (WIFSTOPPED(status)) ++state_.stops;
      if (WIFEXITED(status)) state_.exit_status = WEXITSTATUS(status);
      if (WIFSIGNALED(status)) {
        state_.fatal_signal = WTERMSIG(status);
        state_.exit_status = kKilledBySignal + WTERMSIG(status);
      }
      if (getppid() == recorder_) kill(recorder_, kLaunchWakeSignal);
      if (!WIFSTOPPED(status)) ResumeRelay();
      link_.Send({LinkMessage::Kind::kNews}, false);
    }
    return state_.exit_status == LaunchLink::kNoStatus;
  }

  // The command may have been continued alone, or killed.
  void ResumeRelay() const {
    for (RunState relay{};
         state_.relay_suspended && (relay = RunStateOf(state_.relay)) != RunState::kZombie;) {
      if (relay == RunState::kStopped) kill(state_.relay, SIGCONT);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  LaunchLink& link_;
  LaunchLink::State& state_;
  const pid_t recorder_;
  const pid_t command_;
  const SignalReader signals_;
};

[[noreturn]] void BeParent(LaunchLink& link, pid_t recorder, pid_t child,
                           const std::vector<std::string>& command) {
  try {
    LeaveOwnRanksCores();
    prctl(PR_SET_NAME, "sp-parent");
    TakeCommandLine(command);
    CloseAllBut(std::array{link.fd()});
    CommandParent(link, recorder, child).Run();
  } catch (const std::exception&) {
    _exit(ENOMEM);
  }
  _exit(0);
}

}  // namespace

pid_t ForkBelowParent(LaunchLink& link, const std::vector<std::string>& command) {
  const pid_t recorder = getpid();
  const pid_t parent = fork();
  if (parent < 0) return parent;
  if (parent == 0) {
    const pid_t child = fork();
    if (child < 0) _exit(errno);
    if (child > 0) BeParent(link, recorder, child, command);
    return 0;
  }
  for (int status = 0; link.state().command == 0;) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    if (waitpid(parent, &status, WNOHANG) == 0 || link.state().command != 0) continue;
    errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
    return -1;
  }
  return link.state().command;
}

}  // namespace stackpoll
