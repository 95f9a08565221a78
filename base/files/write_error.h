#pragma once

#include <cerrno>
#include <string_view>

#include "base/error.h"

namespace stackpoll {

// The error for a failure to write `name`, with the remedy that fits the errno `code`.
Error WriteError(std::string_view name, int code = errno);

// The same for a cause that is no errno.
Error WriteError(std::string_view name, std::string_view cause,
                 std::string remedy = "choose another file with -o");

}  // namespace stackpoll
