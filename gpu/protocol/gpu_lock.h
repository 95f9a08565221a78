// The lock on a GPU's counters, which PC sampling and PM sampling cannot share. It is an abstract
// socket name, so it is unique in a network namespace, and ends with its process.
//
// PM sampling can stop at any moment, and PC sampling cannot. So a holder of the first kind listens
// on the lock, and gives it up when one of the second kind connects.
#pragma once

#include <functional>
#include <string>

#include "base/unique_fd.h"

namespace stackpoll {

// For PM sampling. Invalid if the lock is held. It becomes readable when somebody asks for it.
UniqueFd BorrowGpu(const std::string& uuid);

// Call once PM sampling is off, or has failed to start.
void HandOverGpu(UniqueFd lock, bool had_counters);

// For PC sampling.
struct GpuLock {
  UniqueFd socket;  // Invalid if the lock is held, and its holder did not give way in time.
  // A process of our own user has just given the counters up, so no other tool has them.
  bool handed_over = false;
};
// If it has to ask a borrower, it calls `meanwhile`, which must leave the counters alone.
GpuLock LockGpu(const std::string& uuid, const std::function<void()>& meanwhile = {});

}  // namespace stackpoll
