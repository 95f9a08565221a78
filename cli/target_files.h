#pragma once

#include "sampler/address_space.h"
#include "symbolize/owned_files.h"

namespace stackpoll {

// Where the target's files are looked for, and with whose rights. It is gathered while the target
// lives, since its samples may be named after it has gone.
struct TargetFiles {
  DebugSearch search;
  FileOwner owner;
  std::int64_t inner_pid = 0;  // In the target's own pid namespace.
  bool save_source = true;

  static TargetFiles Of(const Process& process, const AddressSpace& space, bool save_source);
};

}  // namespace stackpoll
