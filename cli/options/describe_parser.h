#pragma once

#include <CLI/CLI.hpp>

#include "cli/options/synopsis.h"

namespace stackpoll {

CommandSynopsis DescribeParser(const CLI::App& command);

}  // namespace stackpoll
