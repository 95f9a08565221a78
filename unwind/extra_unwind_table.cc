#include "unwind/extra_unwind_table.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/byte_reader.h"
#include "base/files/files.h"

namespace stackpoll {
namespace {

// Offsets in the index have 32 bits.
constexpr std::uint64_t kIndexReach = INT32_MAX / 2;

// What an FDE takes from its CIE.
struct RewrittenCie {
  std::size_t rewritten_at = 0;
  std::uint8_t encoding = DW_EH_PE_absptr;
  bool has_augmentation_data = false;
};

std::span<const std::byte> Range(const std::uint8_t* begin, const std::uint8_t* end) {
  return begin < end ? std::as_bytes(std::span{begin, end}) : std::span<const std::byte>{};
}

std::uint64_t TakeEncoded(ByteReader& reader, std::uint8_t encoding) {
  switch (encoding & 0xfU) {
    case DW_EH_PE_udata4:
      return reader.Take<std::uint32_t>();
    case DW_EH_PE_sdata4:
      return static_cast<std::uint64_t>(std::int64_t{reader.Take<std::int32_t>()});
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
      return reader.Take<std::uint64_t>();
    default:
      reader.Skip(UINT64_MAX);
      return 0;
  }
}

// Always in five bytes, which LEB128 allows.
void AppendLeb128(std::string& out, std::int64_t value) {
  for (int byte = 0; byte < 5; ++byte, value >>= 7) {
    out.push_back(static_cast<char>((value & 0x7f) | (byte < 4 ? 0x80 : 0)));
  }
}

void AppendCfiEntry(std::string& image, std::string body) {
  body.resize((body.size() + 3) / 4 * 4, DW_CFA_nop);
  AppendValue(image, static_cast<std::uint32_t>(body.size()));
  image += body;
}

RewrittenCie RewriteCie(const Dwarf_CIE& cie, std::string& image) {
  const std::string_view augmentation = cie.augmentation;
  RewrittenCie entry{.rewritten_at = image.size(),
                     .has_augmentation_data = augmentation.starts_with('z')};
  ByteReader data(std::as_bytes(std::span{cie.augmentation_data, cie.augmentation_data_size}));
  for (const char letter : augmentation) {
    if (letter == 'R') entry.encoding = data.Take<std::uint8_t>();
    if (letter == 'L') data.Skip(1);
    if (letter == 'P') TakeEncoded(data, data.Take<std::uint8_t>());
  }
  std::string body("\0\0\0\0\1zR", 7);
  if (augmentation.ends_with('S')) body += 'S';
  body += '\0';
  AppendLeb128(body, static_cast<std::int64_t>(cie.code_alignment_factor));
  AppendLeb128(body, cie.data_alignment_factor);
  body += {static_cast<char>(cie.return_address_register), 1, DW_EH_PE_pcrel | DW_EH_PE_sdata8};
  body += AsText(Range(cie.initial_instructions, cie.initial_instructions_end));
  AppendCfiEntry(image, std::move(body));
  return entry;
}

}  // namespace

ExtraUnwindTable ExtraUnwindTable::Of(const Module& module, const DebugSearch& search) {
  ExtraUnwindTable table;
  ElfFile file{module.Open()};
  if (const ElfFile::Section* section = file.Find(".eh_frame"); section && !module.unwind_table()) {
    table.AddSection(file.Contents(".eh_frame"), ElfAddress{section->address}, true);
  }
  if (file.Find(".debug_frame") == nullptr) file = FindDebugFile(file, module.path(), search);
  table.AddSection(file.Contents(".debug_frame"), {}, false);
  table.Seal();
  return table;
}

void ExtraUnwindTable::AddSection(std::span<const std::byte> bytes, ElfAddress address,
                                  bool is_eh_frame) {
  constexpr std::array<unsigned char, EI_NIDENT> kIdentity = {0, 0, 0, 0, ELFCLASS64, ELFDATA2LSB};
  // libdw may read a few bytes past an entry that is cut short.
  std::vector<std::byte> padded(bytes.size() + 32);
  std::ranges::copy(bytes, padded.begin());
  Elf_Data data{.d_buf = padded.data(), .d_type = ELF_T_BYTE, .d_size = bytes.size()};
  std::map<Dwarf_Off, RewrittenCie> cies;
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off at = 0, next = 0;
       image_.size() < kIndexReach &&
       dwarf_next_cfi(kIdentity.data(), &data, is_eh_frame, at, &next, &entry) == 0 && next > at;
       at = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      cies[at] = RewriteCie(entry.cie, image_);
      continue;
    }
    const auto cie = cies.find(entry.fde.CIE_pointer);
    if (cie == cies.end()) continue;
    const auto [rewritten_at, encoding, has_augmentation_data] = cie->second;
    ByteReader reader(Range(entry.fde.start, entry.fde.end));
    const auto field = static_cast<std::uint64_t>(reader.rest().data() - padded.data());
    const std::uint64_t origin = (encoding & 0x70U) == DW_EH_PE_pcrel ? Raw(address) + field : 0;
    Function function{origin + TakeEncoded(reader, encoding), TakeEncoded(reader, encoding),
                      image_.size()};
    if (has_augmentation_data) reader.Skip(reader.TakeUleb128());
    // The linker leaves the FDEs of the code that it discards at address 0 or -1.
    if (reader.failed() || function.start == 0 || function.start >= Raw(kAddress)) continue;

    std::string fde;
    AppendValue(fde, static_cast<std::uint32_t>(image_.size() + 4 - rewritten_at));
    AppendValue(fde, function.start - (Raw(kAddress) + image_.size() + 8));
    AppendValue(fde, function.size);
    AppendCfiEntry(image_, fde.append(1, '\0').append(AsText(reader.rest())));
    functions_.push_back(function);
  }
}

void ExtraUnwindTable::Seal() {
  std::ranges::sort(functions_, {}, &Function::start);
  std::erase_if(functions_, [base = Raw(base())](auto& f) { return f.start - base > kIndexReach; });
  image_.resize((image_.size() + 7) / 8 * 8);
  entries_offset_ = image_.size();
  for (const Function& function : functions_) {
    AppendValue(image_, UnwindTable::Entry{static_cast<std::int32_t>(function.start - Raw(base())),
                                           static_cast<std::int32_t>(function.fde)});
  }
}

std::span<const std::byte> ExtraUnwindTable::BytesAt(ElfAddress address) const {
  return BytesFrom(AsBytes(image_), Raw(address) - Raw(kAddress));
}

std::optional<FunctionCode> ExtraUnwindTable::FunctionAt(ElfAddress address,
                                                         const Module& module) const {
  auto function = std::ranges::upper_bound(functions_, Raw(address), {}, &Function::start);
  if (function == functions_.begin()) return std::nullopt;
  --function;
  if (Raw(address) - function->start >= function->size) return std::nullopt;
  const std::span<const std::byte> code = module.BytesAt(ElfAddress{function->start});
  return FunctionCode{ElfAddress{function->start},
                      code.first(std::min(code.size(), function->size))};
}

}  // namespace stackpoll
