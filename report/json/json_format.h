#pragma once

#include <string>

#include "analysis/diff/diff.h"
#include "analysis/report.h"

namespace stackpoll {

// The whole report. Its shape is a contract, which docs/json.md states.
std::string FormatJson(const Report& report);
std::string FormatJson(const Diff& diff);

}  // namespace stackpoll
