#pragma once

#include <atomic>
#include <memory>

#include "gpu/agent/cuda/cupti_library.h"

namespace stackpoll::agent {

// Exclusive use of a GPU's performance counters. CUPTI 13.0 lets PC sampling be enabled while
// someone else holds them, and then crashes the process. Asking for them and taking them are 0.2 s
// apart, so two agents that start together would both find them free: hence a lock as well, which
// ends with its process.
class CounterClaim {
 public:
  // Only behind the gate, and it invalidates any capture that is open. Throws Failure.
  CounterClaim(const Cupti& cupti, CUcontext context, const std::string& uuid);

  // A child of a fork would keep its parent's locks for as long as it lives.
  static void DropAllInChild();

 private:
  struct Unlock {
    void operator()(std::atomic<int>* socket) const;
  };
  std::unique_ptr<std::atomic<int>, Unlock> lock_;
};

}  // namespace stackpoll::agent
