#pragma once

#include "gpu/agent/cuda/cupti_library.h"
#include "gpu/agent/cuda/loaded_library.h"

namespace stackpoll::agent {

// cuptiUnsubscribe frees the subscriber and its tables, which every driver call reads with no lock:
// a thread that is preempted there then jumps through freed memory. The next cuptiSubscribe also
// shows the old table for a moment. So this keeps what that call frees, 11 KB, until it is next
// made. Only for the agent's thread.
class SafeUnsubscribe {
 public:
  explicit SafeUnsubscribe(const Cupti& cupti);

  void operator()(CUpti_SubscriberHandle subscriber) const;

 private:
  decltype(&cuptiUnsubscribe) unsubscribe_;
  std::optional<LoadedLibrary> library_;
  std::uintptr_t* free_import_;  // Null if it frees nothing through another library.
};

}  // namespace stackpoll::agent
