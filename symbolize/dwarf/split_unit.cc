#include "symbolize/dwarf/split_unit.h"

#include <dwarf.h>

#include <filesystem>
#include <map>

#include "base/byte_reader.h"
#include "base/files/files.h"
#include "elf/elf_writer.h"

namespace stackpoll {
namespace {

using Bytes = std::span<const std::byte>;

struct PackageHeader {
  std::uint16_t version;  // 2 for the GNU extension of DWARF 4, or 5.
  std::uint16_t padding;
  std::uint32_t columns;
  std::uint32_t units;
  std::uint32_t slots;
};

std::uint32_t WordOf(Bytes table, std::uint64_t index) {
  return ByteReader(BytesFrom(table, index * sizeof(std::uint32_t))).Take<std::uint32_t>();
}

Bytes Slice(Bytes bytes, std::uint64_t offset, std::uint64_t size) {
  bytes = BytesFrom(bytes, offset);
  return bytes.first(std::min(bytes.size(), size));
}

// A package has one string section, which can be huge. This gives the unit one of its own.
std::pair<std::string, std::string> OwnStrings(Bytes offsets, Bytes all, bool has_header) {
  constexpr std::size_t kMostBytes = 1 << 28;
  ByteReader reader(offsets);
  std::string new_offsets{AsText(reader.TakeBytes(has_header ? 8 : 0))};
  std::string strings;
  while (!reader.empty() && strings.size() < kMostBytes) {
    AppendValue(new_offsets, static_cast<std::uint32_t>(strings.size()));
    strings.append(ByteReader(BytesFrom(all, reader.Take<std::uint32_t>())).TakeString());
    strings.push_back('\0');
  }
  return {new_offsets, strings};
}

Dwarf_Word AddressBase(Dwarf_Die& skeleton) {
  return NumberOf(skeleton, DW_AT_addr_base)
      .value_or(NumberOf(skeleton, DW_AT_GNU_addr_base).value_or(0));
}

Dwarf_Word RangeBase(Dwarf_Die& skeleton) {
  return NumberOf(skeleton, DW_AT_GNU_ranges_base).value_or(0);
}

Bytes UpToNextBase(Bytes section, Dwarf_Word base, const std::set<Dwarf_Word>& bases) {
  const auto next = bases.upper_bound(base);
  return Slice(section, base, next != bases.end() ? *next - base : UINT64_MAX);
}

std::pair<Dwarf_Half, std::uint64_t> VersionAndId(Dwarf_Die& skeleton) {
  Dwarf_Half version = 0;
  std::uint64_t id = 0;
  dwarf_cu_info(skeleton.cu, &version, nullptr, nullptr, nullptr, &id, nullptr, nullptr);
  return {version, id};
}

// Its .debug_abbrev and .debug_info. Its tables of addresses and ranges start at offset 0.
std::pair<std::string, std::string> SkeletonNaming(Dwarf_Die& skeleton, const std::string& path) {
  const auto [version, id] = VersionAndId(skeleton);
  Dwarf_Addr base_address = 0;
  dwarf_lowpc(&skeleton, &base_address);
  const auto text = [](std::initializer_list<int> bytes) {
    return std::string(bytes.begin(), bytes.end());
  };

  // DW_AT_GNU_dwo_name and DW_AT_GNU_dwo_id are b0 42 and b1 42 in LEB128.
  std::string abbreviation =
      version >= 5 ? text({1, DW_TAG_skeleton_unit, DW_CHILDREN_no, DW_AT_dwo_name, DW_FORM_string})
                   : text({1, DW_TAG_compile_unit, DW_CHILDREN_no, 0xb1, 0x42, DW_FORM_data8, 0xb0,
                           0x42, DW_FORM_string});
  abbreviation += text({DW_AT_low_pc, DW_FORM_addr, 0, 0, 0});

  std::string unit =
      version >= 5 ? text({5, 0, DW_UT_skeleton, 8, 0, 0, 0, 0}) : text({4, 0, 0, 0, 0, 0, 8, 1});
  AppendValue(unit, id);
  if (version >= 5) unit += '\1';
  unit.append(path).push_back('\0');
  AppendValue(unit, base_address);
  std::string info;
  AppendValue(info, static_cast<std::uint32_t>(unit.size()));
  return {abbreviation, info + unit};
}

}  // namespace

// See section 7.3.5 of the DWARF 5 standard.
ElfFile ExtractFromPackage(ElfFile& package, std::uint64_t id) {
  ByteReader index(package.Contents(".debug_cu_index"));
  const auto header = index.Take<PackageHeader>();
  const std::uint64_t columns = header.columns;
  ByteReader ids(index.TakeBytes(std::uint64_t{header.slots} * sizeof id));
  const Bytes rows = index.TakeBytes(std::uint64_t{header.slots} * 4);
  const Bytes kinds = index.TakeBytes(columns * 4);
  const Bytes offsets = index.TakeBytes(header.units * columns * 4);
  const Bytes sizes = index.rest();
  std::uint64_t row = 0;
  for (std::uint64_t slot = 0; !ids.empty() && row == 0; ++slot) {
    if (ids.Take<std::uint64_t>() == id) row = WordOf(rows, slot);
  }
  if (row == 0 || index.failed()) return ElfFile{};

  const auto part = [&](std::uint32_t kind, const char* name) {
    for (std::uint64_t column = 0, cell = (row - 1) * columns; column < columns; ++column, ++cell) {
      if (WordOf(kinds, column) != kind) continue;
      return NewSection{name,
                        Slice(package.Contents(name), WordOf(offsets, cell), WordOf(sizes, cell))};
    }
    return NewSection{};
  };
  const auto [string_offsets, strings] =
      OwnStrings(part(6, ".debug_str_offsets.dwo").bytes, package.Contents(".debug_str.dwo"),
                 header.version >= 5);
  return WriteElf({part(1, ".debug_info.dwo"),
                   part(3, ".debug_abbrev.dwo"),
                   header.version >= 5 ? part(8, ".debug_rnglists.dwo") : NewSection{},
                   {".debug_str_offsets.dwo", AsBytes(string_offsets)},
                   {".debug_str.dwo", AsBytes(strings)}});
}

void SplitUnits::AddSkeleton(Dwarf_Die& skeleton) {
  address_bases_.insert(AddressBase(skeleton));
  range_bases_.insert(RangeBase(skeleton));
}

std::optional<Dwarf_Die> SplitUnits::Open(Dwarf_Die& skeleton) {
  std::optional<Dwarf_Die> unit;
  const std::uint64_t id = VersionAndId(skeleton).second;
  const auto in_package = [&](ElfFile& package) {
    return (unit = Join(skeleton, ExtractFromPackage(package, id))).has_value();
  };
  if (package_ && in_package(*package_)) return unit;
  if (ElfFile package = FindBuildProduct(path_ + ".dwp", path_, search_, in_package)) {
    package_ = std::move(package);
    return unit;
  }
  const char* name = TextOf(skeleton, DW_AT_dwo_name);
  if (name == nullptr) name = TextOf(skeleton, DW_AT_GNU_dwo_name);
  if (name == nullptr) return std::nullopt;
  const char* directory = TextOf(skeleton, DW_AT_comp_dir);
  const auto written_to = std::filesystem::path(directory != nullptr ? directory : "") / name;
  FindBuildProduct(written_to.lexically_normal(), path_, search_, [&](ElfFile& file) {
    return (unit = Join(skeleton, ReadableByLibdw(ElfFile{Duplicate(file.fd())}))).has_value();
  });
  return unit;
}

// libdw accepts the other half only if it has the skeleton's id, so a stale file gives nothing.
std::optional<Dwarf_Die> SplitUnits::Join(Dwarf_Die& skeleton, const ElfFile& half) {
  if (!half) return std::nullopt;
  const auto [abbreviation, info] =
      SkeletonNaming(skeleton, "/proc/self/fd/" + std::to_string(half.fd()));
  const Bytes addresses =
      UpToNextBase(debug_.Contents(".debug_addr"), AddressBase(skeleton), address_bases_);
  const Bytes ranges =
      VersionAndId(skeleton).first >= 5
          ? Bytes{}
          : UpToNextBase(debug_.Contents(".debug_ranges"), RangeBase(skeleton), range_bases_);
  auto joined = std::make_unique<DwarfFile>(WriteElf({{".debug_abbrev", AsBytes(abbreviation)},
                                                      {".debug_info", AsBytes(info)},
                                                      {".debug_addr", addresses},
                                                      {".debug_ranges", ranges}}));
  Dwarf_CU* next = nullptr;
  Dwarf_Die unit{};
  if (dwarf_get_units(joined->dwarf(), nullptr, &next, nullptr, nullptr, nullptr, &unit) != 0 ||
      unit.cu == nullptr) {
    return std::nullopt;
  }
  joined_.push_back(std::move(joined));
  return unit;
}

}  // namespace stackpoll
