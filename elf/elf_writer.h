#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "elf/elf_file.h"

namespace stackpoll {

struct NewSection {
  std::string name;
  std::span<const std::byte> bytes;
};

// An ELF file in memory that holds just these sections, for libdw to read. Empty ones are left out.
ElfFile WriteElf(const std::vector<NewSection>& sections);

}  // namespace stackpoll
