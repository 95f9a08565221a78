// Everything that symbolization knows about the processor. arch_x86_64.cc implements it.
#pragma once

#include <cstdint>
#include <string_view>

#include "elf/elf_file.h"

namespace stackpoll {

// The symbol that the PLT entry around `address` jumps to; empty if that cannot be told.
std::string_view TargetOfPltEntry(ElfFile& file, const ElfFile::Section& plt,
                                  std::uint64_t address);

}  // namespace stackpoll
