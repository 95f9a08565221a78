#include "elf/elf_writer.h"

#include <elf.h>
#include <sys/mman.h>

#include "base/byte_reader.h"
#include "base/files/files.h"

namespace stackpoll {

ElfFile WriteElf(const std::vector<NewSection>& sections) {
  UniqueFd file{memfd_create("sections", MFD_CLOEXEC)};
  std::vector<Elf64_Shdr> headers(1);
  std::string names(1, '\0');
  std::uint64_t end = sizeof(Elf64_Ehdr);
  bool written = true;
  const auto write_at = [&](std::uint64_t offset, std::span<const std::byte> bytes) {
    written &= lseek(file.get(), static_cast<off_t>(offset), SEEK_SET) >= 0 &&
               WriteAll(file.get(), AsText(bytes));
    end = std::max(end, (offset + bytes.size() + 7) / 8 * 8);
  };
  const auto add = [&](std::size_t name, Elf64_Word type, std::span<const std::byte> bytes) {
    headers.push_back({.sh_name = static_cast<Elf64_Word>(name),
                       .sh_type = type,
                       .sh_offset = end,
                       .sh_size = bytes.size(),
                       .sh_addralign = 1});
    write_at(end, bytes);
  };
  for (const NewSection& section : sections) {
    if (section.bytes.empty()) continue;
    add(names.size(), SHT_PROGBITS, section.bytes);
    names.append(section.name).push_back('\0');
  }
  add(0, SHT_STRTAB, AsBytes(names));

  const Elf64_Ehdr header{
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_DYN,
      .e_version = EV_CURRENT,
      .e_shoff = end,
      .e_ehsize = sizeof(Elf64_Ehdr),
      .e_shentsize = sizeof(Elf64_Shdr),
      .e_shnum = static_cast<Elf64_Half>(headers.size()),
      .e_shstrndx = static_cast<Elf64_Half>(headers.size() - 1)};
  write_at(end, std::as_bytes(std::span{headers}));
  write_at(0, std::as_bytes(std::span{&header, 1}));
  return ElfFile{written ? std::move(file) : UniqueFd{}};
}

}  // namespace stackpoll
