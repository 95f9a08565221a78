#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/terminal/record_display.h"

namespace stackpoll {

int RunRecord(RecordOptions options) {
  if (options.live && !LiveScreen::IsPossible()) {
    throw UsageError("top needs a terminal", "run `stackpoll PID` to get one report");
  }
  const bool launching = !options.config.command.empty();
  // Someone who attaches from a terminal is no rank, though the shell may be a launcher's.
  if (launching || isatty(STDIN_FILENO) == 0) options.config.rank = OwnRank();
  RecordDisplay display(options);
  if (launching) return RecordCommand(options.config, display);
  RecordProcesses(options.config, display);
  return 0;
}

}  // namespace stackpoll
