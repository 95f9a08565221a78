// What goes to the user's terminal, other than the progress bar.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "cli/options.h"
#include "report/report.h"

namespace stackpoll {

// The width of the terminal on `fd`; 80 if it is none.
std::size_t TerminalWidth(int fd);

// A reader that has gone is no failure. Anything else throws Error, which calls `fd` by `name`.
void Print(int fd, std::string_view text, std::string_view name);

void PrintError(const Error& error);
void PrintWarnings(const std::vector<Warning>& warnings);

// The text view that `view` asks for, laid out for `fd`.
std::string RenderText(const Report& report, const ViewOptions& view, int fd);

}  // namespace stackpoll
