#pragma once

#include <string>

#include "analysis/report.h"

namespace stackpoll {

// The whole report. Its shape is a contract, which docs/json.md states.
std::string FormatJson(const Report& report);

}  // namespace stackpoll
