#pragma once

#include <optional>

#include "base/address.h"
#include "elf/elf_file.h"
#include "symbolize/source_frame.h"

namespace stackpoll {

// The table of functions, lines and inlined calls that Go's runtime keeps for its own tracebacks.
// Stripping a program leaves it in place. This reads those of Go 1.18 and later.
class GoTable {
 public:
  explicit GoTable(ElfFile file);

  // Nothing if the file has no such table, or that has no sound entry for `address`.
  std::optional<SourceFrames> Name(ElfAddress address);

 private:
  using Bytes = std::span<const std::byte>;
  struct Function;

  // Up to the end of the section.
  Bytes BytesAt(std::uint64_t address);
  bool TakeModule(Bytes module);
  std::optional<Function> FunctionAt(std::uint64_t offset);
  std::int64_t ValueAt(std::uint32_t program, std::uint64_t pc) const;
  SourceFrame FrameAt(const Function& function, std::uint64_t pc, std::uint32_t name) const;

  ElfFile file_;
  bool has_first_lines_ = false;  // From Go 1.20 on, which has also moved some fields.
  std::uint64_t text_ = 0;
  std::uint64_t function_data_ = 0;
  std::uint64_t function_count_ = 0;
  Bytes names_;
  Bytes units_;
  Bytes files_;
  Bytes programs_;
  Bytes functions_;
};

}  // namespace stackpoll
