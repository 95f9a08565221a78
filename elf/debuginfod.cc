#include "elf/debuginfod.h"

#include <dlfcn.h>

#include <cerrno>
#include <cstdlib>

#include "base/files/files.h"
#include "base/find_function.h"

namespace stackpoll {
namespace {

// Loaded on demand, as libdw does it, because it brings curl and thirty other libraries.
template <typename Function>
Function* ClientFunction(const char* name) {
  static void* const library = dlopen("libdebuginfod.so.1", RTLD_LAZY);
  return FindFunction<Function>(library, name);
}

std::function<void(const Download&)> download_watcher = [](const Download&) {};

int OnProgress(void* client, long count, long total) {
  // Until a server has begun to send, it has no URL, and the count is one of waits.
  auto* url = ClientFunction<const char*(void*)>("debuginfod_get_url");
  if (url != nullptr && url(client) != nullptr) download_watcher({.bytes = count, .total = total});
  return 0;
}

void* NewClient() {
  void* client = ClientFunction<void*()>("debuginfod_begin")();
  auto* set = ClientFunction<void(void*, decltype(OnProgress)*)>("debuginfod_set_progressfn");
  if (client != nullptr && set != nullptr) set(client, OnProgress);
  return client;
}

}  // namespace

bool WantsDebuginfod() { return Environment("DEBUGINFOD_URLS").has_value(); }

bool HasDebuginfodClient() { return ClientFunction<void*()>("debuginfod_begin") != nullptr; }

void WatchDownloads(std::function<void(const Download&)> watcher) {
  download_watcher = std::move(watcher);
}

// With an empty list, the client would not look into its cache either.
void LeaveDebuginfodServersAlone() {
  if (WantsDebuginfod()) setenv("DEBUGINFOD_URLS", " ", 1);
}

UniqueFd FetchDebugFile(std::string_view build_id) {
  if (build_id.empty() || !WantsDebuginfod() || !HasDebuginfodClient()) return {};
  static void* const client = NewClient();
  auto* find = ClientFunction<int(void*, const char*, int, char**)>("debuginfod_find_debuginfo");
  if (client == nullptr || find == nullptr) return {};
  download_watcher({});
  const int fd = find(client, build_id.data(), static_cast<int>(build_id.size()), nullptr);
  const bool answered = fd >= 0 || fd == -ENOENT;
  download_watcher({answered ? Download::State::kAnswered : Download::State::kFailed});
  return UniqueFd{fd < 0 ? -1 : fd};
}

}  // namespace stackpoll
