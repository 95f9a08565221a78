#pragma once

#include <sys/types.h>

#include <string>

#include "base/error.h"
#include "sampler/process.h"

namespace stackpoll {

// Throws an Error that names the real obstacle unless `process` can be sampled. Does not touch it.
void CheckCanSample(const Process& process);

// What decides whether the kernel lets us trace a process; see "Ptrace access mode checking" in
// ptrace(2).
struct AccessFacts {
  pid_t pid = 0;
  std::string target_status;  // The `status` files of the target and of this process.
  std::string own_status;
  bool dumpable = true;
  int yama_scope = 0;
};

// Explains a refusal that the kernel has given.
Error ExplainRefusal(const AccessFacts& facts);

}  // namespace stackpoll
