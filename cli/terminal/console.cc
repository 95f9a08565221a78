#include "cli/terminal/console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>

#include <system_error>

#include "base/files/files.h"
#include "base/files/write_error.h"
#include "base/terminal_text.h"

namespace stackpoll {
namespace {

constexpr std::size_t kUsualWidth = 80;

Error Explain(const std::exception& failure) {
  if (const auto* ours = dynamic_cast<const Error*>(&failure)) return *ours;
  const auto* system = dynamic_cast<const std::system_error*>(&failure);
  if (system != nullptr && system->code() == std::errc::resource_unavailable_try_again) {
    return Error("cannot start a thread: " + system->code().message(),
                 "check `ulimit -u` and `-v`, and the cgroup's pids.max");
  }
  if (dynamic_cast<const std::bad_alloc*>(&failure) != nullptr)
    return Error("out of memory", "check `ulimit -v`, and the cgroup's memory.max");
  return Error(failure.what(), "this is a bug");
}

}  // namespace

std::size_t TerminalWidth(int fd) {
  winsize size{};
  return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : kUsualWidth;
}

bool TakesEscapes(int fd) { return isatty(fd) != 0 && Environment("TERM") != "dumb"; }

bool IsInBackground(int fd) {
  const pid_t foreground = tcgetpgrp(fd);
  return foreground > 0 && foreground != getpgrp();
}

bool Print(int fd, std::string_view text, std::string_view name) {
  if (WriteAll(fd, text)) return true;
  if (errno == EPIPE) return false;
  const int cause = errno;
  throw WriteError(fmt::format("to {}", name), cause);
}

// In a log, one message is one line, so that it can be searched for.
void PrintMessage(const std::string& message) {
  const bool wrap = isatty(STDERR_FILENO) != 0;
  WriteAll(STDERR_FILENO,
           wrap ? Wrap(message, TerminalWidth(STDERR_FILENO), "  ") : Printable(message) + "\n");
}

void PrintError(const std::exception& failure) {
  PrintMessage("stackpoll: " + Explain(failure).Sentence());
}

void PrintWarnings(const std::vector<Warning>& warnings) {
  for (const Warning& warning : warnings) {
    PrintMessage(fmt::format("warning ({}): {}", warning.code, warning.message));
  }
}

}  // namespace stackpoll
