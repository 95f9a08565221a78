#include "symbolize/symbolizer.h"

#include <dwarf.h>

#include <deque>

#include "base/files/files.h"
#include "symbolize/demangle.h"
#include "symbolize/dwarf/compile_unit.h"
#include "symbolize/dwarf/split_unit.h"

namespace stackpoll {

// Finds units by their own ranges: libdw's lookup needs .debug_aranges, which clang leaves out.
class Symbolizer::DebugInfo {
 public:
  DebugInfo(ElfFile file, const std::string& path, const DebugSearch& search)
      : dwarf_(std::move(file), path, search), split_units_(dwarf_.file(), path, search) {
    Dwarf_CU* next = nullptr;
    Dwarf_Die die;
    std::uint8_t type = 0;
    while (dwarf_get_units(dwarf_.dwarf(), next, &next, nullptr, &type, &die, nullptr) == 0) {
      if (type != DW_UT_compile && type != DW_UT_skeleton) continue;
      Entry* entry = &entries_.emplace_back(Entry{die, type == DW_UT_skeleton, std::nullopt});
      if (entry->skeleton) split_units_.AddSkeleton(die);
      ForEachRange(die, [&](auto start, auto end) { by_address_.Add(start, end, entry); });
    }
    by_address_.Seal();
  }

  CompileUnit* UnitAt(ElfAddress address) {
    Entry** found = by_address_.Find(Raw(address));
    if (found == nullptr) return nullptr;
    auto& [die, skeleton, unit] = **found;
    if (!unit) {
      const Dwarf_Die contents = skeleton ? split_units_.Open(die).value_or(die) : die;
      unit.emplace(die, contents, dwarf_.file().Contents(".debug_line"));
    }
    return &*unit;
  }

 private:
  struct Entry {
    Dwarf_Die die;
    bool skeleton;
    std::optional<CompileUnit> unit;  // Read when it is first needed.
  };

  DwarfFile dwarf_;
  SplitUnits split_units_;
  std::deque<Entry> entries_;
  RangeIndex<Entry*> by_address_;
};

Symbolizer::Symbolizer(const std::string& path, int fd, DebugSearch search, Depth depth)
    : search_(std::move(search)) {
  ElfFile file{Duplicate(fd)};
  const bool separate = depth == Depth::kLines && file.Find(".debug_info") == nullptr;
  if (separate) file = FindDebugFile(file, path, search_);
  symbols_ = std::make_unique<SymbolTable>(fd, separate ? file.fd() : -1);
  if (depth != Depth::kLines) return;
  debug_info_ = std::make_unique<DebugInfo>(std::move(file), path, search_);
  go_table_.emplace(ElfFile{Duplicate(fd)});
}

Symbolizer::~Symbolizer() = default;

SourceFrames Symbolizer::Name(ElfAddress address) {
  if (std::string stub = symbols_->StubAt(address); !stub.empty())
    return {{.function = std::move(stub)}};
  const std::string_view symbol = symbols_->SymbolAt(address);
  CompileUnit* unit = debug_info_ ? debug_info_->UnitAt(address) : nullptr;
  if (unit != nullptr) return unit->Name(Raw(address), symbol);
  const std::optional<SourceFrames> of_go = go_table_ ? go_table_->Name(address) : std::nullopt;
  return of_go.value_or(SourceFrames{{.function = Demangle(symbol)}});
}

}  // namespace stackpoll
