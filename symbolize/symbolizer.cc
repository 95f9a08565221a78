#include "symbolize/symbolizer.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <deque>
#include <filesystem>
#include <utility>

#include "symbolize/demangle.h"

namespace stackpoll {
namespace {

constexpr int kMaxNesting = 256;  // Bounds recursion on a corrupt file.

template <typename Visit>
void ForEachRange(Dwarf_Die& die, Visit visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;) {
    // The linker leaves the code that it discards at address 0.
    if (start != 0) visit(start, end);
  }
}

template <typename Visit>
void ForEachChild(Dwarf_Die& parent, Visit visit) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    visit(child);
  }
}

const char* Text(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

std::optional<Dwarf_Word> Number(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) != 0) return std::nullopt;
  return value;
}

std::string FunctionName(Dwarf_Die& function) {
  for (const unsigned name : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    if (const char* text = Text(function, name)) return Demangle(text);
  }
  return {};
}

// One compilation unit. Its functions are indexed when it is first needed.
class Unit {
 public:
  explicit Unit(Dwarf_Die die) : die_(die) {}

  SourceFrames Name(Dwarf_Addr address) {
    SourceFrames frames;
    SourceFrame frame = LineAt(address);
    std::vector<Dwarf_Die> calls = CallsAt(address);
    for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
      frame.function = FunctionName(*call);
      frames.push_back(std::exchange(frame, CallSite(*call)));
    }
    if (frames.empty()) frames.push_back(frame);
    return frames;
  }

 private:
  // The function that holds `address`, then each call inlined into it that does.
  std::vector<Dwarf_Die> CallsAt(Dwarf_Addr address) {
    if (!functions_) {
      functions_.emplace();
      IndexFunctions(die_, 0);
      functions_->Seal();
    }
    std::vector<Dwarf_Die> calls;
    if (Dwarf_Die* function = functions_->Find(address)) {
      calls.push_back(*function);
      AddInlinedCalls(*function, address, calls, 0);
    }
    return calls;
  }

  // Definitions can be nested anywhere: a lambda's is inside a class inside its function.
  void IndexFunctions(Dwarf_Die& parent, int depth) {
    ForEachChild(parent, [&](Dwarf_Die& die) {
      const int tag = dwarf_tag(&die);
      if (tag == DW_TAG_subprogram) {
        ForEachRange(die, [&](auto start, auto end) { functions_->Add(start, end, die); });
      }
      if (tag != DW_TAG_inlined_subroutine && depth < kMaxNesting) IndexFunctions(die, depth + 1);
    });
  }

  static bool AddInlinedCalls(Dwarf_Die& scope, Dwarf_Addr address, std::vector<Dwarf_Die>& calls,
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

  SourceFrame LineAt(Dwarf_Addr address) {
    SourceFrame frame;
    if (Dwarf_Line* line = dwarf_getsrc_die(&die_, address)) {
      frame.file = FullPath(dwarf_linesrc(line, nullptr, nullptr));
      dwarf_lineno(line, &frame.line);
    }
    return frame;
  }

  SourceFrame CallSite(Dwarf_Die& call) {
    SourceFrame frame{.line = static_cast<int>(Number(call, DW_AT_call_line).value_or(0))};
    Dwarf_Files* files = nullptr;
    const std::optional<Dwarf_Word> file = Number(call, DW_AT_call_file);
    if (file && dwarf_getsrcfiles(&die_, &files, nullptr) == 0) {
      frame.file = FullPath(dwarf_filesrc(files, *file, nullptr, nullptr));
    }
    return frame;
  }

  std::string FullPath(const char* file) {
    if (file == nullptr) return {};
    const char* directory = Text(die_, DW_AT_comp_dir);
    // libdw has joined a relative directory already; an absolute file overrides any.
    const bool join = directory != nullptr && directory[0] == '/';
    return (std::filesystem::path(join ? directory : "") / file).lexically_normal();
  }

  Dwarf_Die die_;
  std::optional<RangeIndex<Dwarf_Die>> functions_;
};

}  // namespace

// Finds units by their own ranges: libdw's lookup needs .debug_aranges, which clang leaves out.
class Symbolizer::DebugInfo {
 public:
  explicit DebugInfo(Dwarf* dwarf) {
    Dwarf_CU* next = nullptr;
    Dwarf_Die die;
    while (dwarf != nullptr &&
           dwarf_get_units(dwarf, next, &next, nullptr, nullptr, &die, nullptr) == 0) {
      Unit* unit = &units_.emplace_back(die);
      ForEachRange(die, [&](auto start, auto end) { by_address_.Add(start, end, unit); });
    }
    by_address_.Seal();
  }

  SourceFrames Name(ElfAddress address) {
    Unit** unit = by_address_.Find(Raw(address));
    return unit != nullptr ? (*unit)->Name(Raw(address)) : SourceFrames(1);
  }

 private:
  std::deque<Unit> units_;
  RangeIndex<Unit*> by_address_;
};

Symbolizer::Symbolizer(const std::string& path, int fd)
    : symbols_(path, fd), debug_info_(std::make_unique<DebugInfo>(symbols_.dwarf())) {}

Symbolizer::~Symbolizer() = default;

SourceFrames Symbolizer::Name(ElfAddress address) {
  SourceFrames frames = debug_info_->Name(address);
  // The symbol is the better name where the debug information has only a bare or a private one:
  // for static C++ functions, and for libraries that export their functions under aliases.
  const std::string_view symbol = symbols_.SymbolAt(address);
  std::string& function = frames.back().function;
  if (!symbol.empty() && !function.ends_with(')')) function = Demangle(symbol);
  return frames;
}

}  // namespace stackpoll
