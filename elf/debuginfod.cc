#include "elf/debuginfod.h"

#include <dlfcn.h>

#include "base/files.h"

namespace stackpoll {
namespace {

// Loaded on demand, as libdw does it, because it brings curl and thirty other libraries.
template <typename Function>
Function* ClientFunction(const char* name) {
  static void* const library = dlopen("libdebuginfod.so.1", RTLD_LAZY);
  return library != nullptr ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
}

}  // namespace

bool WantsDebuginfod() { return Environment("DEBUGINFOD_URLS").has_value(); }

bool HasDebuginfodClient() { return ClientFunction<void*()>("debuginfod_begin") != nullptr; }

UniqueFd FetchDebugFile(std::string_view build_id) {
  if (build_id.empty() || !WantsDebuginfod() || !HasDebuginfodClient()) return {};
  static void* const client = ClientFunction<void*()>("debuginfod_begin")();
  auto* find = ClientFunction<int(void*, const char*, int, char**)>("debuginfod_find_debuginfo");
  if (client == nullptr || find == nullptr) return {};
  const int fd = find(client, build_id.data(), static_cast<int>(build_id.size()), nullptr);
  return UniqueFd{fd < 0 ? -1 : fd};
}

}  // namespace stackpoll
