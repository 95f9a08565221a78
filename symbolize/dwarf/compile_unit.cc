#include "symbolize/dwarf/compile_unit.h"

#include <dwarf.h>

#include <filesystem>
#include <utility>

#include "base/byte_reader.h"
#include "symbolize/demangle.h"
#include "symbolize/dwarf/function_name.h"

namespace stackpoll {
namespace {

constexpr int kMaxNesting = 256;  // Bounds recursion on a corrupt file.

bool AddInlinedCalls(Dwarf_Die& scope, Dwarf_Addr address, std::vector<Dwarf_Die>& calls,
                     int depth) {
  bool found = false;
  ForEachChild(scope, [&](Dwarf_Die& die) {
    if (found || depth >= kMaxNesting) return;
    const int tag = dwarf_tag(&die);
    if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&die, address) > 0) {
      calls.push_back(die);
      AddInlinedCalls(die, address, calls, depth + 1);
      found = true;
    } else if (tag == DW_TAG_lexical_block) {
      // A block's own ranges may be missing, or fail to cover its children's.
      found = AddInlinedCalls(die, address, calls, depth + 1);
    }
  });
  return found;
}

}  // namespace

CompileUnit::CompileUnit(Dwarf_Die unit, Dwarf_Die contents,
                         std::span<const std::byte> line_section)
    : unit_(unit),
      language_(dwarf_srclang(&contents)),
      lines_(BytesFrom(line_section, NumberOf(unit, DW_AT_stmt_list).value_or(UINT64_MAX))) {
  IndexFunctions(contents, 0);
  functions_.Seal();
}

// Definitions can be nested anywhere: a lambda's is inside a class inside its function.
void CompileUnit::IndexFunctions(Dwarf_Die& parent, int depth) {
  ForEachChild(parent, [&](Dwarf_Die& die) {
    const int tag = dwarf_tag(&die);
    if (tag == DW_TAG_subprogram) {
      ForEachRange(die, [&](auto start, auto end) { functions_.Add(start, end, die); });
    }
    if (tag != DW_TAG_inlined_subroutine && depth < kMaxNesting) IndexFunctions(die, depth + 1);
  });
}

SourceFrames CompileUnit::Name(Dwarf_Addr address, std::string_view symbol) {
  SourceFrame frame;
  if (const std::optional<LineTable::Row> row = lines_.Find(address)) {
    frame = {.file = FileName(row->file), .line = static_cast<int>(row->line)};
  }
  Dwarf_Die* function = functions_.Find(address);
  if (function == nullptr) {
    frame.function = Demangle(symbol);
    return {frame};
  }
  std::vector<Dwarf_Die> calls;
  AddInlinedCalls(*function, address, calls, 0);
  SourceFrames frames;
  for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
    frame.function = FunctionName(*call, language_, "");
    frames.push_back(std::move(frame));
    frame = {.file = FileName(NumberOf(*call, DW_AT_call_file)),
             .line = static_cast<int>(NumberOf(*call, DW_AT_call_line).value_or(0))};
  }
  frame.function = FunctionName(*function, language_, symbol);
  frames.push_back(std::move(frame));
  return frames;
}

std::string CompileUnit::FileName(std::optional<Dwarf_Word> number) {
  Dwarf_Files* files = nullptr;
  if (!number || dwarf_getsrcfiles(&unit_, &files, nullptr) != 0) return {};
  const char* file = dwarf_filesrc(files, *number, nullptr, nullptr);
  if (file == nullptr) return {};
  const char* directory = TextOf(unit_, DW_AT_comp_dir);
  // libdw has joined a relative directory already; an absolute file overrides any.
  const bool join = directory != nullptr && directory[0] == '/';
  return (std::filesystem::path(join ? directory : "") / file).lexically_normal();
}

}  // namespace stackpoll
