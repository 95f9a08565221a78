#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/address.h"
#include "symbolize/range_index.h"

struct Dwarf;
struct Dwfl;
struct Dwfl_Module;

namespace stackpoll {

// The function symbols of one host ELF file and of its separate debug file, if it has one.
class SymbolTable {
 public:
  // `fd` is borrowed and may be invalid. `path` guides the search for the debug file.
  SymbolTable(const std::string& path, int fd);

  // The symbol whose extent holds `address`, as it is spelt in the file; empty if there is none.
  // The nearest symbol will not do: in a stripped library it is some unrelated export.
  std::string_view SymbolAt(ElfAddress address);

  std::optional<ElfAddress> AddressOf(std::string_view symbol) const;

  // Null if there is no debug information.
  Dwarf* dwarf();

 private:
  struct Symbol {
    const char* name;
    std::uint64_t address;
    std::uint64_t size;
    bool exported;
    bool indirect;
  };

  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  Dwfl_Module* module_ = nullptr;
  std::vector<Symbol> symbols_;
  RangeIndex<const char*> by_address_;
};

}  // namespace stackpoll
