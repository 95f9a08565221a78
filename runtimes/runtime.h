// The runtimes that we know, and the lookup of the runtime that a frame belongs to.
#pragma once

#include <span>
#include <string_view>

namespace stackpoll {

using Names = std::span<const std::string_view>;

// What we know of one runtime's files and functions. Each has a file of its own in this folder.
struct Runtime {
  // How the names of its files begin.
  Names modules;
  // The same for the libraries below it, which are no more the user's code than it is.
  Names helpers;
  // Whether a function of any file is one of its own, as in a program that links it statically.
  // Null if `modules` tells.
  bool (*owns)(std::string_view function, std::string_view module) = nullptr;
  // Whether one of its functions waits.
  bool (*waits)(std::string_view function, std::string_view module) = nullptr;
  // If set, a thread with such a function anywhere on its stack is in this state. The states of
  // other runtimes take more evidence; see StateOf().
  std::string_view wait_state;
};

extern const Runtime kLibc;
extern const Runtime kMpi;
extern const Runtime kOpenCl;
extern const Runtime kOpenMp;
extern const Runtime kPython;
extern const Runtime kCuda;

// Where two apply, the earlier one counts.
inline constexpr const Runtime* kRuntimes[] = {&kMpi, &kLibc, &kOpenMp, &kOpenCl, &kCuda, &kPython};

// Null for the user's code, and for libraries that have no table. `module` is a path.
const Runtime* RuntimeOf(std::string_view function, std::string_view module);

// Whether a file is one of any runtime's modules or helpers.
bool IsRuntimeFile(std::string_view module);

}  // namespace stackpoll
