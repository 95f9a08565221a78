#pragma once

#include <elf.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/unique_fd.h"

struct Elf;
struct Elf_Scn;

namespace stackpoll {

// The sections and segments of an ELF file. One that is missing or corrupt has none. Use from one
// thread.
class ElfFile {
 public:
  struct Section {
    std::string name;  // An old-style .zdebug_x is listed as .debug_x.
    std::uint64_t address = 0;
    std::uint64_t size = 0;
    bool zstd = false;  // libdw before 0.189 cannot read it then.
    bool gnu_compressed = false;
    Elf_Scn* handle = nullptr;

    bool IsPlt() const { return name.starts_with(".plt") || name == ".iplt"; }
  };

  explicit ElfFile(UniqueFd file = {});

  explicit operator bool() const { return elf_ != nullptr; }
  int fd() const { return file_.get(); }
  Elf* handle() const { return elf_.get(); }

  // Only those that have contents in this file.
  const std::vector<Section>& sections() const { return sections_; }
  const Section* Find(std::string_view name) const;

  // Decompressed, and valid as long as this object is. Empty if it cannot be read.
  std::span<const std::byte> Contents(std::string_view name);
  std::span<const std::byte> Contents(const Section& section);

  // As raw bytes; empty if there is none.
  std::string BuildId() const;

  // As the file states them: they may reach past its end.
  std::vector<Elf64_Phdr> ProgramHeaders() const;

  // The values of those of `names` that the symbol table `table` defines.
  std::map<std::string_view, std::uint64_t> FindSymbols(std::string_view table,
                                                        std::span<const char* const> names) const;

  // Gives up the file, without closing it.
  UniqueFd TakeFile() &&;

 private:
  UniqueFd file_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  std::vector<Section> sections_;
  std::map<const Elf_Scn*, std::vector<std::byte>> from_zstd_;
};

}  // namespace stackpoll
