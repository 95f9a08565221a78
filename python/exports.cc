#include "python/exports.h"

#include <elf.h>

#include <array>
#include <map>

#include "base/byte_reader.h"
#include "base/text.h"

namespace stackpoll::python {
namespace {

constexpr auto kWantedSymbols = std::to_array<std::string_view>(
    {"_PyRuntime", "PyCode_Type", "Py_Version", "Py_NewRef", "PyEval_EvalCode"});

using DefinedSymbols = std::map<std::string_view, ElfAddress>;

DefinedSymbols ReadWanted(ElfFile& file, std::string_view table, std::string_view strings) {
  const std::string_view names = AsText(file.Contents(strings));
  DefinedSymbols found;
  for (ByteReader reader(file.Contents(table)); reader.size() >= sizeof(Elf64_Sym);) {
    const auto symbol = reader.Take<Elf64_Sym>();
    if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= names.size()) continue;
    constexpr std::size_t kLongerThanAny = 16;
    std::string_view name = names.substr(symbol.st_name, kLongerThanAny);
    const auto* wanted = std::ranges::find(kWantedSymbols, TakeUntil(name, '\0'));
    if (wanted != kWantedSymbols.end()) found.emplace(*wanted, ElfAddress{symbol.st_value});
  }
  return found;
}

std::span<const std::byte> DataAt(ElfFile& file, ElfAddress address) {
  for (const ElfFile::Section& section : file.sections()) {
    const std::uint64_t offset = Raw(address) - section.address;
    if (section.address == 0 || offset >= section.size) continue;
    return BytesFrom(file.Contents(section), offset);
  }
  return {};
}

}  // namespace

std::optional<Exports> FindExports(std::string_view path, ElfFile& file) {
  const bool marked = file.Find(".PyRuntime") != nullptr;
  if (!marked && file.Find(".interp") == nullptr && !Contains(BaseName(path), "python")) {
    return std::nullopt;
  }
  DefinedSymbols symbols = ReadWanted(file, ".dynsym", ".dynstr");
  if (marked && !symbols.contains("PyEval_EvalCode"))
    symbols = ReadWanted(file, ".symtab", ".strtab");
  // A program that only uses libpython may have copies of its data, but none of its code.
  if (!symbols.contains("PyEval_EvalCode")) return std::nullopt;
  Exports exports{symbols["_PyRuntime"], symbols["PyCode_Type"]};
  if (symbols.contains("Py_Version")) {
    exports.minor =
        (ByteReader(DataAt(file, symbols["Py_Version"])).Take<std::uint32_t>() >> 16U) & 0xffU;
  } else if (symbols.contains("Py_NewRef")) {
    exports.minor = 10;  // It has the one symbol, and not yet the other.
  }
  exports.layout = LayoutOf(exports.minor, DataAt(file, exports.runtime));
  return exports;
}

bool IsInterpreterAlone(std::string_view path) {
  std::string_view name = BaseName(path);
  if (name.starts_with("lib")) name.remove_prefix(3);
  return name == "python" || name.starts_with("python3") || name.starts_with("python2");
}

}  // namespace stackpoll::python
