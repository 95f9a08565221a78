// What goes to the user's terminal, other than the progress bar.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "profile/profile.h"

namespace stackpoll {

// The width of the terminal on `fd`; 80 if it is none.
std::size_t TerminalWidth(int fd);

// Whether `fd` is a terminal that takes escape sequences.
bool TakesEscapes(int fd);

// Whether `fd` is a terminal with another job in its foreground.
bool IsInBackground(int fd);

// Returns false if the pipe was closed, which is no failure. Anything else throws Error, which
// calls `fd` by `name`.
bool Print(int fd, std::string_view text, std::string_view name);

// One message on stderr.
void PrintMessage(const std::string& message);
void PrintError(const std::exception& failure);
void PrintWarnings(const std::vector<Warning>& warnings);

}  // namespace stackpoll
