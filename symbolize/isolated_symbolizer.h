#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/address.h"
#include "elf/debug_files.h"
#include "symbolize/source_frame.h"

namespace stackpoll {

// Names addresses in a helper process. The target's files are not to be trusted, and one that makes
// libdw crash or hang then costs its own lines, or at worst its own names. Use from one thread.
class IsolatedSymbolizer {
 public:
  explicit IsolatedSymbolizer(const DebugSearch& search) : search_(search) {}
  IsolatedSymbolizer(const IsolatedSymbolizer&) = delete;
  IsolatedSymbolizer& operator=(const IsolatedSymbolizer&) = delete;
  ~IsolatedSymbolizer() { EndHelper(); }

  // `fd` is the module's file, and stays open as long as this object is used. Throws Error if there
  // can be no helper.
  SourceFrames Name(const std::string& path, int fd, ElfAddress address);

  // Whether the helper has come to grief on that file.
  bool HasFailedOn(int fd) const { return failures_.contains(fd); }

 private:
  void StartHelper();
  void EndHelper();
  std::optional<SourceFrames> Ask(const std::string& path, int fd, ElfAddress address);
  bool AwaitAnswer() const;

  const DebugSearch& search_;
  pid_t helper_ = 0;
  UniqueFd socket_;
  bool timed_out_ = false;
  std::set<int> opened_;  // In this helper, by descriptor.
  std::map<int, int> failures_;
};

}  // namespace stackpoll
