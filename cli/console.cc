#include "cli/console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>

#include "base/files.h"
#include "report/terminal_text.h"
#include "report/text_views.h"

namespace stackpoll {
namespace {

constexpr std::size_t kUsualWidth = 80;

// In a log, one message is one line, so that it can be searched for.
void PrintMessage(const std::string& message) {
  const bool wrap = isatty(STDERR_FILENO) != 0;
  WriteAll(STDERR_FILENO,
           wrap ? Wrap(message, TerminalWidth(STDERR_FILENO), "  ") : Printable(message) + "\n");
}

}  // namespace

std::size_t TerminalWidth(int fd) {
  winsize size{};
  return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : kUsualWidth;
}

void Print(int fd, std::string_view text, std::string_view name) {
  if (WriteAll(fd, text) || errno == EPIPE) return;
  throw Error(fmt::format("cannot write to {}: {}", name, ErrnoText()),
              "free some space, or write elsewhere");
}

void PrintError(const Error& error) { PrintMessage("stackpoll: " + error.Sentence()); }

void PrintWarnings(const std::vector<Warning>& warnings) {
  for (const Warning& warning : warnings) {
    PrintMessage(fmt::format("warning ({}): {}", warning.code, warning.message));
  }
}

std::string RenderText(const Report& report, const ViewOptions& view, int fd) {
  const TextOptions options{
      .width = std::clamp<std::size_t>(TerminalWidth(fd), 60, 160),
      .colour = isatty(fd) != 0 && !Environment("NO_COLOR") && Environment("TERM") != "dumb",
      .verbose = view.verbose,
      .idle = view.idle};
  return view.view == View::kByFunction ? FormatByFunction(report, options)
                                        : FormatByLine(report, options);
}

}  // namespace stackpoll
