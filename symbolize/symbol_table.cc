#include "symbolize/symbol_table.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>

#include <cstring>
#include <tuple>

#include "base/unique_fd.h"

namespace stackpoll {
namespace {

constexpr Dwfl_Callbacks kCallbacks = {.find_elf = dwfl_build_id_find_elf,
                                       .find_debuginfo = dwfl_standard_find_debuginfo,
                                       .section_address = dwfl_offline_section_address,
                                       .debuginfo_path = nullptr};

}  // namespace

SymbolTable::SymbolTable(const std::string& path, int fd)
    : session_(dwfl_begin(&kCallbacks), dwfl_end) {
  UniqueFd file{fcntl(fd, F_DUPFD_CLOEXEC, 0)};
  if (!session_ || !file) return;
  // With a base of 0 added to p_vaddr, libdwfl's addresses are the file's own.
  module_ = dwfl_report_elf(session_.get(), path.c_str(), path.c_str(), file.get(), 0, true);
  dwfl_report_end(session_.get(), nullptr, nullptr);
  if (module_ == nullptr) return;
  file.Release();

  for (int i = 0, count = dwfl_module_getsymtab(module_); i < count; ++i) {
    GElf_Sym symbol;
    GElf_Addr address = 0;
    GElf_Word section = SHN_UNDEF;
    const char* name =
        dwfl_module_getsym_info(module_, i, &symbol, &address, &section, nullptr, nullptr);
    if (name == nullptr || section == SHN_UNDEF) continue;
    const int type = GELF_ST_TYPE(symbol.st_info);
    if (type != STT_FUNC && type != STT_GNU_IFUNC) continue;
    symbols_.push_back({name, address, symbol.st_size, GELF_ST_BIND(symbol.st_info) != STB_LOCAL,
                        type == STT_GNU_IFUNC});
  }
  // Of several names for one function, the one that programs call it by goes last, and wins.
  std::ranges::stable_sort(symbols_, {}, [](const Symbol& symbol) {
    return std::tuple{symbol.exported, -static_cast<int>(std::strspn(symbol.name, "_")),
                      -static_cast<int>(std::strcspn(symbol.name, "@"))};
  });
  for (const Symbol& symbol : symbols_) {
    by_address_.Add(symbol.address, symbol.address + symbol.size, symbol.name);
  }
  by_address_.Seal();
}

std::string_view SymbolTable::SymbolAt(ElfAddress address) {
  const char** name = by_address_.Find(Raw(address));
  if (name == nullptr) return {};
  return {*name, std::strcspn(*name, "@")};
}

std::optional<ElfAddress> SymbolTable::AddressOf(std::string_view symbol) const {
  const auto found = std::ranges::find_if(symbols_, [&](const Symbol& candidate) {
    // An indirect function's address is that of its resolver.
    return candidate.exported && !candidate.indirect &&
           std::string_view(candidate.name, std::strcspn(candidate.name, "@")) == symbol;
  });
  if (found == symbols_.end()) return std::nullopt;
  return ElfAddress{found->address};
}

Dwarf* SymbolTable::dwarf() {
  Dwarf_Addr bias = 0;
  return module_ != nullptr ? dwfl_module_getdwarf(module_, &bias) : nullptr;
}

}  // namespace stackpoll
