#pragma once

#include <memory>
#include <string>

#include "base/address.h"
#include "elf/debug_files.h"
#include "symbolize/go_table.h"
#include "symbolize/source_frame.h"
#include "symbolize/symbol_table.h"

namespace stackpoll {

// Symbolizes the addresses of one host ELF file. Use from one thread.
class Symbolizer {
 public:
  enum class Depth { kLines, kSymbols };

  // `fd` is borrowed and may be invalid, in which case nothing has a name.
  Symbolizer(const std::string& path, int fd, DebugSearch search = {}, Depth depth = Depth::kLines);
  Symbolizer(const Symbolizer&) = delete;
  Symbolizer& operator=(const Symbolizer&) = delete;
  ~Symbolizer();

  SourceFrames Name(ElfAddress address);

 private:
  class DebugInfo;

  DebugSearch search_;
  std::unique_ptr<SymbolTable> symbols_;
  std::unique_ptr<DebugInfo> debug_info_;
  std::optional<GoTable> go_table_;
};

}  // namespace stackpoll
