// Tells library code from the user's, by all the tables in this folder.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace stackpoll {

// Whether a source file or a module has been installed or generated, and is not the user's to edit.
bool IsInstalled(std::string_view path);

// Whether native code is that of a runtime, the system or the toolchain.
bool IsLibraryCode(std::string_view function, std::string_view file, std::string_view module);

// The folders of Go's standard library, if this frame tells them.
std::set<std::string> GoLibraryFolders(std::string_view function, std::string_view file);

// The function of a frame that stands for the missing end of a stack.
inline constexpr std::string_view kUnknownCaller = "[unknown caller]";

}  // namespace stackpoll
