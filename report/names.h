#pragma once

#include <string>
#include <string_view>

#include "report/report.h"

namespace stackpoll {

// A demangled name without its return type, parameters and template arguments.
std::string ShortName(std::string_view function);

// The function, or module+offset for code with no name.
std::string FunctionOrOffset(const Place& place);

}  // namespace stackpoll
