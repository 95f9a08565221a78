#pragma once

#include "sampler/address_space.h"
#include "symbolize/owned_files.h"

namespace stackpoll {

// Where the target's files are looked for, and with whose rights.
struct TargetFiles {
  const Process& process;
  DebugSearch search;
  FileOwner owner;
  std::int64_t inner_pid = 0;  // In the target's own pid namespace.
  bool save_source = true;

  static TargetFiles Of(const Process& process, const AddressSpace& space, bool save_source);

  // A program can change its user. Once it is gone, the last one that was seen stays.
  void RefreshOwner();
};

}  // namespace stackpoll
