// The libraries in this process, as the dynamic loader has them.
#pragma once

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stackpoll::agent {

class LoadedLibrary {
 public:
  static std::vector<LoadedLibrary> WithSonamePrefix(std::string_view prefix) {
    struct Search {
      std::string_view prefix;
      std::vector<LoadedLibrary> found;
    } search{prefix, {}};
    const auto look = [](dl_phdr_info* object, std::size_t, void* argument) {
      auto& [wanted, found] = *static_cast<Search*>(argument);
      if (std::optional<LoadedLibrary> library = Match(*object, wanted)) found.push_back(*library);
      return 0;
    };
    dl_iterate_phdr(look, &search);
    return search.found;
  }

  const std::string& path() const { return path_; }
  bool operator==(const LoadedLibrary& other) const { return soname_ == other.soname_; }

  // The loader gives whoever needs "libx.so.1" any library that it has loaded with that soname,
  // RTLD_LOCAL or not, before it looks at their RPATH. So a library of ours would stand in for one
  // that the target loads later, which fails if it needs a newer symbol. This empties the soname in
  // memory. The target then finds the file that it would have found without us; if that is the same
  // file, the loader notices by its inode, and there is still one copy.
  bool HideSoname() const {
    void* page = reinterpret_cast<void*>(PageOf(reinterpret_cast<std::uintptr_t>(soname_)));
    if (read_only_ && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) return false;
    soname_->d_un.d_val = 0;  // Every string table begins with an empty string.
    if (read_only_) mprotect(page, 1, PROT_READ);
    return true;
  }

 private:
  static std::uintptr_t PageOf(std::uintptr_t address) {
    return address & -static_cast<std::uintptr_t>(getpagesize());
  }

  static std::optional<LoadedLibrary> Match(const dl_phdr_info& object, std::string_view prefix) {
    LoadedLibrary library;
    std::uintptr_t strings = 0;
    const std::span segments(object.dlpi_phdr, object.dlpi_phnum);
    for (const Elf64_Phdr& segment : segments) {
      // The loader relocates the addresses in a writable one only, which all but the vDSO's are.
      if (segment.p_type != PT_DYNAMIC || (segment.p_flags & PF_W) == 0) continue;
      auto* entry = reinterpret_cast<Elf64_Dyn*>(object.dlpi_addr + segment.p_vaddr);
      for (; entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag == DT_SONAME) library.soname_ = entry;
        if (entry->d_tag == DT_STRTAB) strings = entry->d_un.d_ptr;
      }
    }
    if (library.soname_ == nullptr || strings == 0 || strings < object.dlpi_addr) return {};
    const auto* soname = reinterpret_cast<const char*>(strings + library.soname_->d_un.d_val);
    if (!std::string_view{soname}.starts_with(prefix)) return std::nullopt;
    library.path_ = object.dlpi_name;
    const auto entry = reinterpret_cast<std::uintptr_t>(library.soname_);
    for (const Elf64_Phdr& segment : segments) {
      const std::uintptr_t start = object.dlpi_addr + segment.p_vaddr;
      library.read_only_ |= segment.p_type == PT_GNU_RELRO && entry >= PageOf(start) &&
                            entry < PageOf(start + segment.p_memsz);
    }
    return library;
  }

  std::string path_;
  Elf64_Dyn* soname_ = nullptr;
  bool read_only_ = false;
};

}  // namespace stackpoll::agent
