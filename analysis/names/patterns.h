// What a name or glob that the user has given stands for.
#pragma once

#include <string>

namespace stackpoll {

// Whether it stands for the whole of `name`, as it must for a thread or a range.
bool NamesWhole(const std::string& pattern, const std::string& name);

// For a function: whole, shortened, or from a "::" on.
bool NamesFunction(const std::string& pattern, const std::string& function);

// For a path: whole, or from a slash on.
bool NamesPath(const std::string& pattern, const std::string& path);

}  // namespace stackpoll
