#include "gpu/session/mapped_cubins.h"

#include <cstring>
#include <map>
#include <set>

#include "elf/elf_file.h"

namespace stackpoll {

void VisitMappedCubins(const MemoryMap& map, Time deadline, const std::function<bool()>& next_file,
                       const std::function<bool(const PackedCubin&)>& visit) {
  constexpr std::string_view kSection = ".nv_fatbin";
  std::set<const Module*> modules;
  std::multimap<std::uint64_t, ElfFile> files;
  for (const Mapping& code : map.mappings) {
    if (code.module == nullptr || !modules.insert(code.module).second) continue;
    ElfFile file(code.module->Open());
    if (const ElfFile::Section* section = file.Find(kSection)) {
      files.emplace(std::uint64_t{section->size}, std::move(file));
    }
  }
  for (auto& [size, file] : files) {
    if (!next_file()) return;
    for (const PackedCubin& packed : CubinsIn(file.Contents(kSection))) {
      if (Clock::now() > deadline || !visit(packed)) return;
    }
  }
}

bool HasKernelThatLaunchesGraphs(const MemoryMap& map) {
  // As a string table has it. Only a cubin that calls it has the symbol.
  constexpr std::string_view kSymbol{"\0cudaGraphLaunch\0", 17};
  bool found = false;
  VisitMappedCubins(
      map, Clock::now() + std::chrono::milliseconds(500), [] { return true; },
      [&](const auto& packed) {
        const std::string image = packed.Unpack();
        found = memmem(image.data(), image.size(), kSymbol.data(), kSymbol.size()) != nullptr;
        return !found;
      });
  return found;
}

}  // namespace stackpoll
