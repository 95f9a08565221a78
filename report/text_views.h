#pragma once

#include <string>

#include "report/page.h"

namespace stackpoll {

// Each thread group's states and hot lines, then each GPU's kernels and theirs.
std::string FormatByLine(const Report& report, const TextOptions& options);

// One table of host functions and kernels, as shares of the whole run.
std::string FormatByFunction(const Report& report, const TextOptions& options);

}  // namespace stackpoll
