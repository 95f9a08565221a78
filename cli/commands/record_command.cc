#include <fmt/format.h>
#include <sys/wait.h>

#include "base/descriptors.h"
#include "base/terminal_text.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/views.h"
#include "cli/terminal/console.h"
#include "process/rank.h"
#include "profile/reader.h"
#include "record/launch/signal_relay.h"
#include "record/output_name.h"
#include "record/recording.h"

namespace stackpoll {
namespace {

std::unique_ptr<Analysis> ReadBack(const std::string& path, const RecordOptions& options) {
  return AnalyzeFor(ReadProfile(path), options.view);
}

// Of the ranks of a job, one does. The others' warnings are in their profiles.
bool Speaks(const RecordOptions& options) {
  return ActingRank(options).value_or(Rank{}).number == 0;
}

// After a command has been forked, which must not inherit any of this.
void PrepareOwnProcess() {
  AllowManyOpenFiles();
  LeaveOwnRanksCores();
}

std::string NextStep(const std::string& path, const RecordOptions& options) {
  if (const std::optional<Rank> rank = ActingRank(options); rank && rank->has_peers()) {
    std::string all = OutputPattern(options);
    for (const char* code : {"%r", "%p", "%h"}) all = ReplaceAll(all, code, "*");
    return "this is rank 0 alone; next: stackpoll report " + all;
  }
  return "next: stackpoll annotate" + (path == kDefaultProfile ? "" : " -i " + path);
}

void PrintClosingReport(const Analysis& analysis, const std::string& path,
                        const RecordOptions& options, int fd) {
  if (!options.quiet) {
    const std::string next =
        Wrap(fmt::format("Saved {}; {}", path, NextStep(path, options)), TerminalWidth(fd));
    Print(fd, RenderText(analysis, options.view, fd) + "\n" + next,
          fd == STDOUT_FILENO ? "stdout" : "stderr");
  }
  PrintWarnings(analysis.report().warnings);
}

// A launcher aborts the whole job when one rank fails, which a missing profile is no reason for.
bool MustSpareJob(const RecordOptions& options, const GpuPlan& gpu) {
  const std::optional<Rank> rank = ActingRank(options);
  return rank && rank->has_peers() && !gpu.demanded();
}

// The recorder's work. Returns false after a failure of ours.
bool RecordCommand(const RecordOptions& options, const GpuPlan& gpu, RecordedCommand& command) {
  const Signals signals;
  PrepareOwnProcess();
  std::string path;
  std::unique_ptr<Analysis> report;
  bool succeeded = true;
  try {
    try {
      path = Recording(options, signals, gpu, &command).Run();
      if (Speaks(options) && !command.IsAbandoned()) report = ReadBack(path, options);
    } catch (const CommandError&) {
      throw;
    } catch (const std::exception& failure) {
      // Our failure is no reason to abandon the job: whatever waits for us is waiting for it.
      PrintError(failure);
      succeeded = false;
      if (!command.started() && !MustSpareJob(options, gpu)) return false;
      if (!command.started()) {
        PrintError(Error("this rank runs without a profile, so that the job goes on"));
        command.Start();
      }
    }
  } catch (const CommandError& error) {
    PrintError(error);
  }
  command.AwaitExit(signals);
  try {
    if (report && !command.IsAbandoned()) PrintClosingReport(*report, path, options, STDERR_FILENO);
  } catch (const Error&) {
    // There is nowhere to say so, the profile is saved, and the command's status matters more.
  }
  return succeeded;
}

// Returns in the relay and in the recorder; see record/launch/launch_link.h.
int Launch(const RecordOptions& options, const GpuPlan& gpu) {
  const InheritedSignals inherited;
  LaunchLink link;
  const pid_t recorder = fork();
  if (recorder < 0) throw Error("cannot start a process: " + ErrnoText(), "check `ulimit -u`");
  link.KeepEnd(recorder > 0);
  if (recorder == 0) {
    RecordedCommand command(link, options.command, [&] {
      gpu.PrepareEnvironment();
      inherited.Restore();
    });
    DropInheritedPipes();
    return RecordCommand(options, gpu, command) ? 0 : kExitOwnFailure;
  }
  DropInheritedPipes();
  LeaveOwnRanksCores();
  const int recording = RelaySignals(link, recorder);
  if (WIFSIGNALED(recording)) {
    PrintError(Error(fmt::format("the recording was ended by signal {}", WTERMSIG(recording)),
                     "what it had saved by then can be read"));
  }
  const int status = link.state().exit_status;
  if (!link.state().started) return kExitOwnFailure;
  if (status == LaunchLink::kNoStatus) {
    throw Error("the command's exit status is lost, because its parent, sp-parent, was killed");
  }
  // A shell goes on with its script after Ctrl-C, unless that has killed what it waits for.
  if (link.state().ctrl_c && link.state().fatal_signal == SIGINT) TakeDefaultAction(SIGINT);
  return recording == 0 || MustSpareJob(options, gpu) ? status : kExitOwnFailure;
}

}  // namespace

int RunRecord(const RecordOptions& options) {
  if (options.live && !LiveScreen::IsPossible()) {
    throw UsageError("top needs a terminal", "run `stackpoll PID` to get one report");
  }
  const GpuPlan gpu(options);
  if (!options.command.empty()) return Launch(options, gpu);

  const Signals signals;
  PrepareOwnProcess();
  const std::string path = Recording(options, signals, gpu, nullptr).Run();
  if (Speaks(options)) PrintClosingReport(*ReadBack(path, options), path, options, STDOUT_FILENO);
  return 0;
}

}  // namespace stackpoll
