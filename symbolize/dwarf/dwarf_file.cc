#include "symbolize/dwarf/dwarf_file.h"

#include <algorithm>

#include "base/byte_reader.h"
#include "base/text.h"
#include "elf/elf_writer.h"

namespace stackpoll {

ElfFile ReadableByLibdw(ElfFile file) {
  if (std::ranges::none_of(file.sections(), &ElfFile::Section::zstd)) return file;
  std::vector<NewSection> sections;
  for (const ElfFile::Section& section : file.sections()) {
    const bool unused = Contains(section.name, "_loc") || Contains(section.name, "_mac");
    if (section.name.starts_with(".debug_") && !unused) {
      sections.push_back({section.name, file.Contents(section)});
    }
  }
  return WriteElf(sections);
}

DwarfFile::DwarfFile(ElfFile file)
    : file_(ReadableByLibdw(std::move(file))),
      dwarf_(file_ ? dwarf_begin_elf(file_.handle(), DWARF_C_READ, nullptr) : nullptr, dwarf_end) {}

DwarfFile::DwarfFile(ElfFile file, const std::string& path, const DebugSearch& search)
    : DwarfFile(ElfFile{}) {
  if (file.Find(".gnu_debugaltlink") != nullptr) {
    ElfFile shared = FindSharedDebugFile(file, path, search);
    // Without a stand-in, libdw would open whatever the link names.
    if (!shared) shared = WriteElf({{".debug_line", AsBytes("none")}});
    shared_ = std::make_unique<DwarfFile>(std::move(shared));
  }
  DwarfFile own(std::move(file));
  file_ = std::move(own.file_);
  dwarf_ = std::move(own.dwarf_);
  if (dwarf_ && shared_) dwarf_setalt(dwarf(), shared_->dwarf());
}

std::optional<Dwarf_Word> NumberOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) != 0) return std::nullopt;
  return value;
}

}  // namespace stackpoll
