#include <elf.h>

#include "base/byte_reader.h"
#include "symbolize/arch.h"

namespace stackpoll {
namespace {

std::string_view SymbolOfSlot(ElfFile& file, std::uint64_t slot) {
  for (const char* name : {".rela.plt", ".rela.dyn"}) {
    for (ByteReader relocations(file.Contents(name)); !relocations.empty();) {
      const auto relocation = relocations.Take<Elf64_Rela>();
      if (relocation.r_offset != slot) continue;
      const std::uint64_t at = ELF64_R_SYM(relocation.r_info) * sizeof(Elf64_Sym);
      const auto symbol = ByteReader(BytesFrom(file.Contents(".dynsym"), at)).Take<Elf64_Sym>();
      return ByteReader(BytesFrom(file.Contents(".dynstr"), symbol.st_name)).TakeString();
    }
  }
  return {};
}

}  // namespace

std::string_view TargetOfPltEntry(ElfFile& file, const ElfFile::Section& plt,
                                  std::uint64_t address) {
  constexpr std::string_view kJumpThroughSlot = "\xff\x25";  // jmp *disp32(%rip)
  constexpr std::size_t kJumpSize = 6;
  const std::span<const std::byte> code = file.Contents(plt);
  // Entries that are nothing but that jump take 8 bytes, and all others 16.
  const bool short_entries = AsText(BytesFrom(code, 8)).starts_with(kJumpThroughSlot);
  const std::uint64_t entry_size = short_entries ? 8 : 16;
  const std::uint64_t entry = (address - plt.address) / entry_size * entry_size;
  const std::size_t jump =
      AsText(BytesFrom(code, entry)).substr(0, entry_size).find(kJumpThroughSlot);
  if (jump == std::string_view::npos) return {};
  const auto distance = ByteReader(BytesFrom(code, entry + jump + 2)).Take<std::int32_t>();
  return SymbolOfSlot(
      file, plt.address + entry + jump + kJumpSize + static_cast<std::uint64_t>(distance));
}

}  // namespace stackpoll
