// The examples that --help and the man page open with.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace stackpoll {

struct Example {
  std::string_view command;  // The one whose help shows it; empty for the overview.
  std::string_view arguments;
  std::string_view meaning;
};

std::span<const Example> Examples();

// Those of one command, a line each.
std::string ExampleLines(std::string_view command);

}  // namespace stackpoll
