#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <optional>

#include "elf/debug_files.h"

namespace stackpoll {

// The same file, or a copy of its debug sections if they are compressed in a way that libdw may not
// know.
ElfFile ReadableByLibdw(ElfFile file);

// An ELF file as libdw sees it.
class DwarfFile {
 public:
  explicit DwarfFile(ElfFile file);

  // With the shared file that dwz has moved some of its entries to. `path` is the module's.
  DwarfFile(ElfFile file, const std::string& path, const DebugSearch& search);

  // Null if there is no debug information.
  Dwarf* dwarf() const { return dwarf_.get(); }
  ElfFile& file() { return file_; }

 private:
  std::unique_ptr<DwarfFile> shared_;
  ElfFile file_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_;
};

// An attribute of the entry, or for text also of those that it is an instance of.
inline const char* TextOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}
std::optional<Dwarf_Word> NumberOf(Dwarf_Die& die, unsigned name);

// The linker leaves the code that it discards at address 0, 1, -1 or -2.
constexpr bool IsDiscarded(Dwarf_Addr address) { return address + 2 <= 3; }

template <typename Visit>
void ForEachRange(Dwarf_Die& die, Visit visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;) {
    if (!IsDiscarded(start)) visit(start, end);
  }
}

template <typename Visit>
void ForEachChild(Dwarf_Die& parent, Visit visit) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    visit(child);
  }
}

}  // namespace stackpoll
