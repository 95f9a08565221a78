#include "record/record.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/descriptors.h"
#include "record/launch/signal_relay.h"
#include "record/recording.h"

namespace stackpoll {
namespace {

// After a command has been forked, which must not inherit any of this.
void PrepareOwnProcess() {
  // Each thread of the target takes two descriptors or more, and each of its libraries one.
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
  LeaveOwnRanksCores();
}

// A launcher aborts the whole job when one rank fails, which a missing profile is no reason for.
bool MustKeepJobRunning(const RecordConfig& config, const GpuPlan& gpu) {
  return config.has_peers() && !gpu.demanded();
}

// The work of sp-record. Returns false after a failure of ours.
bool RecordUntilExit(const RecordConfig& config, const GpuPlan& gpu, RecordedCommand& command,
                     RecordObserver& observer) {
  const Signals signals([&] { observer.OnCrash(); });
  PrepareOwnProcess();
  bool succeeded = true;
  try {
    try {
      const std::string path = Recording(config, observer, signals, gpu, &command).Run();
      if (!command.IsAbandoned()) observer.OnSaved(path);
    } catch (const CommandError&) {
      throw;
    } catch (const std::exception& failure) {
      // Our failure is no reason to abandon the job: whatever waits for us is waiting for it.
      observer.OnFailure(failure);
      succeeded = false;
      if (!command.started() && !MustKeepJobRunning(config, gpu)) return false;
      if (!command.started()) {
        observer.OnFailure(Error("this rank runs without a profile, so that the job goes on"));
        command.Start();
      }
    }
  } catch (const CommandError& error) {
    observer.OnFailure(error);
  }

  command.AwaitExit(signals);
  try {
    if (!command.IsAbandoned()) observer.OnEnd();
  } catch (const Error&) {
    // There is nowhere to say so, the profile is saved, and the command's status matters more.
  }
  return succeeded;
}

}  // namespace

std::string RecordProcesses(const RecordConfig& config, RecordObserver& observer) {
  const GpuPlan gpu(config.gpu, false, config.children);
  const Signals signals([&] { observer.OnCrash(); });
  PrepareOwnProcess();
  std::string path = Recording(config, observer, signals, gpu, nullptr).Run();
  observer.OnSaved(path);
  observer.OnEnd();
  return path;
}

int RecordCommand(const RecordConfig& config, RecordObserver& observer) {
  const GpuPlan gpu(config.gpu, true, config.children);
  const InheritedSignals inherited;
  LaunchLink link;
  const pid_t recorder = fork();
  if (recorder < 0) throw Error("cannot start a process: " + ErrnoText(), "check `ulimit -u`");
  link.KeepEnd(recorder > 0);
  if (recorder == 0) {
    RecordedCommand command(link, config.command, [&] {
      gpu.PrepareEnvironment();
      inherited.Restore();
    });
    DropInheritedPipes();
    return RecordUntilExit(config, gpu, command, observer) ? 0 : kExitOwnFailure;
  }

  DropInheritedPipes();
  LeaveOwnRanksCores();
  const int recording = RelaySignals(link, recorder);
  if (WIFSIGNALED(recording)) {
    observer.OnFailure(
        Error(fmt::format("the recording was ended by signal {}", WTERMSIG(recording)),
              "what it had saved by then can be read"));
  }
  const int status = link.state().exit_status;
  if (!link.state().started) return kExitOwnFailure;
  if (status == LaunchLink::kNoStatus) {
    throw Error("the command's exit status is lost, because its parent, sp-parent, was killed");
  }
  // A shell goes on with its script after Ctrl-C, unless that has killed what it waits for.
  if (link.state().ctrl_c && link.state().fatal_signal == SIGINT) TakeDefaultAction(SIGINT);
  return recording == 0 || MustKeepJobRunning(config, gpu) ? status : kExitOwnFailure;
}

}  // namespace stackpoll
