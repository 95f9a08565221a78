#include "gpu/agent/cuda/safe_unsubscribe.h"

#include <pthread.h>

#include <utility>

#include "gpu/agent/cuda/loaded_library.h"

namespace stackpoll::agent {
namespace {

// Stands in for CUPTI's free(), which its operator delete calls too.
struct BlockKeeper {
  static inline std::atomic<void (*)(void*)> real_free = nullptr;
  static inline std::atomic<pthread_t> thread{};
  static inline std::vector<void*>& kept = *new std::vector<void*>;

  static void Free(void* block) noexcept {
    if (pthread_self() != thread) return real_free.load()(block);
    try {
      kept.push_back(block);
    } catch (const std::bad_alloc&) {
      // Then it stays for good.
    }
  }
};

}  // namespace

void UnsubscribeSafely(const Cupti& cupti, CUpti_SubscriberHandle subscriber) {
  for (void* block : std::exchange(BlockKeeper::kept, {})) BlockKeeper::real_free.load()(block);
  const std::vector<LoadedLibrary> found =
      LoadedLibrary::Containing(reinterpret_cast<std::uintptr_t>(cupti.cuptiUnsubscribe));
  std::uintptr_t* const import = found.empty() ? nullptr : found[0].ImportOf("free");
  const std::uintptr_t real_free = import != nullptr ? *import : 0;
  if (import != nullptr) {
    BlockKeeper::real_free = reinterpret_cast<void (*)(void*)>(real_free);
    BlockKeeper::thread = pthread_self();
    found[0].Store(*import, reinterpret_cast<std::uintptr_t>(&BlockKeeper::Free));
  }
  cupti.cuptiUnsubscribe(subscriber);
  BlockKeeper::thread = {};
  if (import != nullptr) found[0].Store(*import, real_free);
}

}  // namespace stackpoll::agent
