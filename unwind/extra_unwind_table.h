#pragma once

#include <optional>
#include <string>
#include <vector>

#include "elf/debug_files.h"
#include "process/memory/module.h"

namespace stackpoll {

// The FDEs that .eh_frame_hdr does not list: those of .debug_frame, and those of a static
// executable that has no such index. libunwind can search only what looks like that index, so they
// are rewritten in its form, at an address of the module where nothing can be loaded.
class ExtraUnwindTable {
 public:
  static constexpr ElfAddress kAddress{std::uint64_t{1} << 60U};

  ExtraUnwindTable() = default;
  static ExtraUnwindTable Of(const Module& module, const DebugSearch& search);

  // Adds the FDEs of a section that is loaded at `address`. Then call Seal().
  void AddSection(std::span<const std::byte> bytes, ElfAddress address, bool is_eh_frame);
  void Seal();

  // The entries give functions relative to base(), and their FDEs relative to kAddress.
  ElfAddress base() const { return ElfAddress{functions_.empty() ? 0 : functions_.front().start}; }
  ElfAddress first_entry() const { return ElfAddress{Raw(kAddress) + entries_offset_}; }
  std::size_t entry_count() const { return functions_.size(); }

  std::span<const std::byte> BytesAt(ElfAddress address) const;
  std::optional<FunctionCode> FunctionAt(ElfAddress address, const Module& module) const;

 private:
  struct Function {
    std::uint64_t start;
    std::uint64_t size;
    std::size_t fde;
  };

  std::string image_;
  std::size_t entries_offset_ = 0;
  std::vector<Function> functions_;
};

}  // namespace stackpoll
