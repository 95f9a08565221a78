// Formats for other tools. docs/exports.md says what each holds.
#pragma once

#include <string>

#include "analysis/views/counted_stacks.h"

namespace stackpoll {

std::string FormatPprof(const CountedStacks& stacks);
std::string FormatFolded(const CountedStacks& stacks);
std::string FormatSpeedscope(const CountedStacks& stacks);
std::string FormatCallgrind(const CountedStacks& stacks);
std::string FormatCsv(const Report& report);

}  // namespace stackpoll
