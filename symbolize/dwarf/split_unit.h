// With -gsplit-dwarf the module keeps a skeleton of each unit, with its line table, and the rest is
// in a .dwo file, or in a .dwp package of many.
#pragma once

#include <memory>
#include <optional>
#include <set>

#include "symbolize/dwarf/dwarf_file.h"

namespace stackpoll {

// A stand-alone .dwo file with the unit `id` of a package; an empty one if it is not in there.
ElfFile ExtractFromPackage(ElfFile& package, std::uint64_t id);

// Finds the other halves of one module's skeleton units.
//
// libdw joins the halves only by opening the path in the skeleton, and before 0.191 knows no
// packages. So we find the file, and give libdw a skeleton of our own that names it.
class SplitUnits {
 public:
  SplitUnits(ElfFile& debug, std::string path, const DebugSearch& search)
      : debug_(debug), path_(std::move(path)), search_(search) {}

  // Call for every skeleton of the module first.
  void AddSkeleton(Dwarf_Die& skeleton);

  // The entry under which the unit's functions are. It lasts as long as this object.
  std::optional<Dwarf_Die> Open(Dwarf_Die& skeleton);

 private:
  std::optional<Dwarf_Die> Join(Dwarf_Die& skeleton, const ElfFile& half);

  ElfFile& debug_;
  std::string path_;
  const DebugSearch& search_;
  std::set<Dwarf_Word> address_bases_;
  std::set<Dwarf_Word> range_bases_;
  std::optional<ElfFile> package_;
  std::vector<std::unique_ptr<DwarfFile>> joined_;
};

}  // namespace stackpoll
