#include "gpu/agent/cuda/safe_unsubscribe.h"

#include <pthread.h>

#include <utility>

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

SafeUnsubscribe::SafeUnsubscribe(const Cupti& cupti)
    : unsubscribe_(cupti.cuptiUnsubscribe),
      library_(LoadedLibrary::Containing(reinterpret_cast<std::uintptr_t>(unsubscribe_))),
      free_import_(library_ ? library_->ImportOf("free") : nullptr) {}

void SafeUnsubscribe::operator()(CUpti_SubscriberHandle subscriber) const {
  if (!library_ || free_import_ == nullptr) return static_cast<void>(unsubscribe_(subscriber));
  for (void* block : std::exchange(BlockKeeper::kept, {})) BlockKeeper::real_free.load()(block);
  const std::uintptr_t real_free = *free_import_;
  BlockKeeper::real_free = reinterpret_cast<void (*)(void*)>(real_free);
  BlockKeeper::thread = pthread_self();
  library_->Store(*free_import_, reinterpret_cast<std::uintptr_t>(&BlockKeeper::Free));
  unsubscribe_(subscriber);
  BlockKeeper::thread = {};
  library_->Store(*free_import_, real_free);
}

}  // namespace stackpoll::agent
