// The libraries in this process, as the dynamic loader has them.
#pragma once

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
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
    return Where([prefix](const LoadedLibrary& library) {
      const Elf64_Dyn* soname = library.Entry(DT_SONAME);
      return soname != nullptr && library.Text(soname->d_un.d_val).starts_with(prefix);
    });
  }

  static std::optional<LoadedLibrary> Containing(std::uintptr_t address) {
    std::vector<LoadedLibrary> found = Where([address](const LoadedLibrary& library) {
      return std::ranges::any_of(library.segments_, [&](const Elf64_Phdr& segment) {
        return segment.p_type == PT_LOAD &&
               address - library.base_ - segment.p_vaddr < segment.p_memsz;
      });
    });
    return found.empty() ? std::nullopt : std::optional{std::move(found[0])};
  }

  const std::string& path() const { return path_; }
  bool operator==(const LoadedLibrary& other) const { return dynamic_ == other.dynamic_; }

  // The loader gives whoever needs "libx.so.1" any library that it has loaded with that soname,
  // RTLD_LOCAL or not, before it looks at their RPATH. So a library of ours would stand in for one
  // that the target loads later, which fails if it needs a newer symbol. This empties the soname in
  // memory. The target then finds the file that it would have found without us; if that is the same
  // file, the loader notices by its inode, and there is still one copy.
  bool HideSoname() const {
    // Every string table begins with an empty string.
    return Store(Entry(DT_SONAME)->d_un.d_val, 0);
  }

  // The word through which the library calls a function of another; null if it has none.
  std::uintptr_t* ImportOf(std::string_view function) const {
    const auto* symbols = reinterpret_cast<const Elf64_Sym*>(Value(DT_SYMTAB));
    for (const auto& [table, bytes] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
      const auto* first = reinterpret_cast<const Elf64_Rela*>(Value(table));
      for (const Elf64_Rela& relocation : std::span{first, Value(bytes) / sizeof *first}) {
        const auto type = ELF64_R_TYPE(relocation.r_info);
        if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
            Text(symbols[ELF64_R_SYM(relocation.r_info)].st_name) == function) {
          return reinterpret_cast<std::uintptr_t*>(base_ + relocation.r_offset);
        }
      }
    }
    return nullptr;
  }

  // Changes a word of the library's data, also one that the loader has made read-only.
  bool Store(std::uintptr_t& word, std::uintptr_t value) const {
    const std::uintptr_t page = PageOf(reinterpret_cast<std::uintptr_t>(&word));
    const bool read_only = std::ranges::any_of(segments_, [&](const Elf64_Phdr& segment) {
      const std::uintptr_t start = base_ + segment.p_vaddr;
      return segment.p_type == PT_GNU_RELRO && page >= PageOf(start) &&
             page < PageOf(start + segment.p_memsz);
    });
    const auto protect = [&](int rights) {
      return !read_only || mprotect(reinterpret_cast<void*>(page), 1, rights) == 0;
    };
    if (!protect(PROT_READ | PROT_WRITE)) return false;
    std::atomic_ref(word).store(value);
    protect(PROT_READ);
    return true;
  }

 private:
  explicit LoadedLibrary(const dl_phdr_info& object)
      : base_(object.dlpi_addr), segments_(object.dlpi_phdr, object.dlpi_phnum) {
    for (const Elf64_Phdr& segment : segments_) {
      // The loader relocates the addresses in a writable one only, which all but the vDSO's are.
      if (segment.p_type == PT_DYNAMIC && (segment.p_flags & PF_W) != 0)
        dynamic_ = reinterpret_cast<Elf64_Dyn*>(base_ + segment.p_vaddr);
    }
  }

  template <typename Test>
  static std::vector<LoadedLibrary> Where(Test test) {
    std::pair search{test, std::vector<LoadedLibrary>{}};
    const auto look = [](dl_phdr_info* object, std::size_t, void* argument) {
      auto& [wanted, found] = *static_cast<decltype(search)*>(argument);
      const LoadedLibrary library(*object);
      const bool relocated = library.Value(DT_STRTAB) > library.base_;
      // The loader's lock is held, so nothing is allocated for the others.
      if (relocated && wanted(library)) found.emplace_back(library).path_ = object->dlpi_name;
      return 0;
    };
    dl_iterate_phdr(look, &search);
    return std::move(search.second);
  }

  static std::uintptr_t PageOf(std::uintptr_t address) {
    return address & -static_cast<std::uintptr_t>(getpagesize());
  }

  Elf64_Dyn* Entry(Elf64_Sxword tag) const {
    for (Elf64_Dyn* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry;
    }
    return nullptr;
  }

  std::uintptr_t Value(Elf64_Sxword tag) const {
    const Elf64_Dyn* entry = Entry(tag);
    return entry != nullptr ? entry->d_un.d_val : 0;
  }

  std::string_view Text(std::size_t offset) const {
    return reinterpret_cast<const char*>(Value(DT_STRTAB) + offset);
  }

  std::string path_;
  std::uintptr_t base_;
  std::span<const Elf64_Phdr> segments_;
  Elf64_Dyn* dynamic_ = nullptr;
};

}  // namespace stackpoll::agent
