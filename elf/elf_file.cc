#include "elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <zstd.h>

#include <algorithm>

#include "base/byte_reader.h"
#include "base/files/shrinking_files.h"

namespace stackpoll {
namespace {

constexpr std::uint32_t kZstdCompression = 2;  // ELFCOMPRESS_ZSTD, which glibc 2.36 lacks.

std::span<const std::byte> SpanOf(const Elf_Data* data) {
  if (data == nullptr || data->d_buf == nullptr) return {};
  return {static_cast<const std::byte*>(data->d_buf), data->d_size};
}

std::vector<std::byte> DecompressZstd(std::span<const std::byte> section) {
  ByteReader reader(section);
  const std::uint64_t size = reader.Take<Elf64_Chdr>().ch_size;
  // Real debug information shrinks about tenfold. A far higher ratio is a decompression bomb.
  constexpr std::uint64_t kHighestRatio = 1000;
  if (size / kHighestRatio > reader.size()) return {};
  std::vector<std::byte> bytes(size);
  if (ZSTD_decompress(bytes.data(), size, reader.rest().data(), reader.size()) != size) return {};
  return bytes;
}

}  // namespace

ElfFile::ElfFile(UniqueFd file) : file_(std::move(file)), elf_(nullptr, elf_end) {
  if (!file_) return;
  SurviveShrinkingFiles();
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
  elf_.reset(elf_begin(fd(), ELF_C_READ_MMAP, nullptr));
  if (elf_ && gelf_getclass(handle()) != ELFCLASS64) elf_.reset();
  std::size_t names = 0;
  if (!elf_ || elf_getshdrstrndx(handle(), &names) != 0) return;
  for (Elf_Scn* scn = nullptr; (scn = elf_nextscn(handle(), scn)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(scn, &header) == nullptr || header.sh_type == SHT_NOBITS) continue;
    const char* name = elf_strptr(handle(), names, header.sh_name);
    if (name == nullptr) continue;
    Section section{.name = name, .address = header.sh_addr, .size = header.sh_size, .handle = scn};
    section.gnu_compressed = section.name.starts_with(".zdebug_");
    if (section.gnu_compressed) section.name.erase(1, 1);
    GElf_Chdr compression;
    section.zstd = (header.sh_flags & SHF_COMPRESSED) != 0 &&
                   gelf_getchdr(scn, &compression) != nullptr &&
                   compression.ch_type == kZstdCompression;
    sections_.push_back(std::move(section));
  }
}

const ElfFile::Section* ElfFile::Find(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  return found != sections_.end() ? &*found : nullptr;
}

std::span<const std::byte> ElfFile::Contents(std::string_view name) {
  const Section* section = Find(name);
  return section != nullptr ? Contents(*section) : std::span<const std::byte>{};
}

std::span<const std::byte> ElfFile::Contents(const Section& section) {
  if (section.zstd) {
    const auto [entry, is_new] = from_zstd_.try_emplace(section.handle);
    if (is_new) entry->second = DecompressZstd(SpanOf(elf_rawdata(section.handle, nullptr)));
    return entry->second;
  }
  // Both do nothing to a section that has been decompressed, by us or by libdw.
  if (section.gnu_compressed) elf_compress_gnu(section.handle, 0, 0);
  GElf_Shdr header;
  if (gelf_getshdr(section.handle, &header) == nullptr ||
      ((header.sh_flags & SHF_COMPRESSED) != 0 && elf_compress(section.handle, 0, 0) < 0)) {
    return {};
  }
  return SpanOf(elf_getdata(section.handle, nullptr));
}

std::string ElfFile::BuildId() const {
  const void* bytes = nullptr;
  const ssize_t size = elf_ ? dwelf_elf_gnu_build_id(handle(), &bytes) : 0;
  if (size <= 0) return {};
  return {static_cast<const char*>(bytes), static_cast<std::size_t>(size)};
}

std::vector<Elf64_Phdr> ElfFile::ProgramHeaders() const {
  std::vector<Elf64_Phdr> headers;
  GElf_Phdr header;
  for (int i = 0; gelf_getphdr(handle(), i, &header) != nullptr; ++i) headers.push_back(header);
  return headers;
}

std::map<std::string_view, std::uint64_t> ElfFile::FindSymbols(
    std::string_view table, std::span<const char* const> names) const {
  std::map<std::string_view, std::uint64_t> found;
  const Section* section = Find(table);
  GElf_Shdr header;
  if (section == nullptr || gelf_getshdr(section->handle, &header) == nullptr) return found;
  Elf_Data* symbols = elf_getdata(section->handle, nullptr);
  // elf_strptr for each name would double the time: 6 ms for node's 75,000 symbols.
  const std::string_view strings =
      AsText(SpanOf(elf_getdata(elf_getscn(handle(), header.sh_link), nullptr)));
  const std::vector<std::string_view> wanted(names.begin(), names.end());
  GElf_Sym symbol;
  for (int i = 0; gelf_getsym(symbols, i, &symbol) != nullptr; ++i) {
    if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= strings.size()) continue;
    const std::string_view rest = strings.substr(symbol.st_name);
    for (const std::string_view name : wanted) {
      if (name.size() < rest.size() && rest[name.size()] == '\0' && rest.starts_with(name)) {
        found.emplace(name, symbol.st_value);
      }
    }
  }
  return found;
}

UniqueFd ElfFile::TakeFile() && {
  sections_.clear();
  elf_.reset();
  return std::move(file_);
}

}  // namespace stackpoll
