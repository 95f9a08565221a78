#pragma once

#include <string>
#include <string_view>

namespace stackpoll {

// A demangled name without its return type, parameters and template arguments.
std::string ShortName(std::string_view function);

// Keeps the template arguments, which are often all that tells kernels apart.
std::string TemplateName(std::string_view function);
// Keeps them if they are short.
std::string DisplayName(std::string_view function);

}  // namespace stackpoll
