#pragma once

#include <elf.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/unique_fd.h"

namespace stackpoll {

// The sorted index of unwind records in .eh_frame_hdr.
struct UnwindTable {
  struct Entry {
    std::int32_t function;  // Both relative to `header`.
    std::int32_t record;
  };
  ElfAddress header{};
  ElfAddress first_entry{};
  std::span<const Entry> entries;
};

// The machine code of one function.
struct FunctionCode {
  ElfAddress start{};
  std::span<const std::byte> bytes;
};

// An executable or shared library as the loader sees it. It keeps the file open, so it outlives
// the target and a rebuild. A file that is missing or is no ELF gives a module with only a path.
class Module {
 public:
  Module(std::string path, UniqueFd file);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  const std::string& path() const { return path_; }
  int fd() const { return file_.get(); }
  const std::optional<UnwindTable>& unwind_table() const { return unwind_table_; }

  // The ELF address that an executable mapping of `size` bytes from `file_offset` starts at.
  ElfAddress AddressOfMapping(std::uint64_t file_offset, std::uint64_t size) const;

  // The file's bytes from `address` to the end of its segment; empty if no segment holds it.
  std::span<const std::byte> BytesAt(ElfAddress address) const;

  // The function around `address` according to the unwind table, which stripping leaves in place.
  std::optional<FunctionCode> FunctionAt(ElfAddress address) const;

  // Where `pattern` first occurs in executable code.
  std::optional<ElfAddress> FindCode(std::span<const std::byte> pattern) const;

 private:
  void ReadProgramHeaders();
  void ReadUnwindTable(ElfAddress header);

  std::string path_;
  UniqueFd file_;
  std::span<std::byte> image_;
  std::vector<Elf64_Phdr> segments_;
  std::optional<UnwindTable> unwind_table_;
};

}  // namespace stackpoll
