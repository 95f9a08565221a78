// Typed dlsym(3). All inline, since the agent uses it too. Both take the dynamic loader's lock.
#pragma once

#include <dlfcn.h>

namespace stackpoll {

// Null if `library` lacks the function, or is itself null because dlopen failed.
template <typename Function>
Function* FindFunction(void* library, const char* name) {
  return library != nullptr ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
}

// Searches the program and the libraries in its global scope.
template <typename Function>
Function* FindGlobalFunction(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

}  // namespace stackpoll
