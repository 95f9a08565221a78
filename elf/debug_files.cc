#include "elf/debug_files.h"

#include <elfutils/libdwelf.h>
#include <fmt/format.h>
#include <libelf.h>
#include <zlib.h>

#include <filesystem>

#include "base/byte_reader.h"
#include "base/files/files.h"
#include "elf/debuginfod.h"

namespace stackpoll {
namespace {

namespace fs = std::filesystem;
using Accept = std::function<bool(ElfFile&)>;
using Paths = std::vector<fs::path>;

constexpr const char* kSystemDebugDirectory = "/usr/lib/debug";

Paths DebugDirectories(const DebugSearch& search) {
  Paths directories(search.directories.begin(), search.directories.end());
  directories.emplace_back(kSystemDebugDirectory);
  return directories;
}

ElfFile FirstAccepted(const Paths& candidates, const DebugSearch& search, const Accept& accept) {
  for (const fs::path& candidate : candidates) {
    for (const bool in_target : {true, false}) {
      ElfFile file{in_target ? OpenRegularFileInRoot(candidate, search.root)
                             : OpenRegularFile(candidate)};
      if (file && accept(file)) return file;
    }
  }
  return ElfFile{};
}

Paths BuildIdPaths(std::string_view id, const DebugSearch& search) {
  std::string hex;
  for (const char byte : id) hex += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  Paths paths;
  for (const fs::path& directory : hex.size() > 2 ? DebugDirectories(search) : Paths{}) {
    paths.push_back(directory / ".build-id" / hex.substr(0, 2) / (hex.substr(2) + ".debug"));
  }
  return paths;
}

// The places that gdb tries, and the top of each debug folder.
void AddPlacesFor(const fs::path& name, const fs::path& module, const DebugSearch& search,
                  Paths& paths) {
  const fs::path folder = module.parent_path();
  paths.insert(paths.end(), {folder / name, folder / ".debug" / name});
  for (const fs::path& directory : DebugDirectories(search)) {
    paths.insert(paths.end(), {directory / name, directory / folder.relative_path() / name});
  }
}

std::uint32_t Checksum(const ElfFile& file) {
  std::size_t size = 0;
  const auto* bytes = reinterpret_cast<const Bytef*>(elf_rawfile(file.handle(), &size));
  return static_cast<std::uint32_t>(crc32_z(0, bytes, size));
}

ElfFile OrFromServer(ElfFile found, std::string_view id, const DebugSearch& search) {
  if (found || !search.debuginfod) return found;
  ElfFile fetched{FetchDebugFile(id)};
  return fetched.BuildId() == id ? std::move(fetched) : ElfFile{};
}

}  // namespace

ElfFile FindDebugFile(const ElfFile& module, const std::string& path, const DebugSearch& search) {
  if (!module) return ElfFile{};
  const std::string id = module.BuildId();
  GElf_Word checksum = 0;
  const char* link = dwelf_elf_gnu_debuglink(module.handle(), &checksum);
  const fs::path name = fs::path(path).filename();

  Paths candidates = BuildIdPaths(id, search);
  if (link != nullptr) AddPlacesFor(link, path, search, candidates);
  AddPlacesFor(name.string() + ".debug", path, search, candidates);
  AddPlacesFor(name, path, search, candidates);  // A copy that was never stripped.
  const auto belongs = [&](ElfFile& file) {
    return id.empty() ? link != nullptr && Checksum(file) == checksum : file.BuildId() == id;
  };
  const auto with = [&](const char* section) {
    return FirstAccepted(candidates, search,
                         [&](ElfFile& file) { return file.Find(section) && belongs(file); });
  };
  ElfFile found = OrFromServer(with(".debug_info"), id, search);
  if (!found) found = with(".debug_frame");
  return found ? std::move(found) : with(".symtab");
}

ElfFile FindSharedDebugFile(ElfFile& debug, const std::string& path, const DebugSearch& search) {
  ByteReader link(debug.Contents(".gnu_debugaltlink"));
  const fs::path name = link.TakeString();
  const std::string_view id = AsText(link.rest());
  if (id.empty()) return ElfFile{};

  Paths candidates = BuildIdPaths(id, search);
  // A relative name counts from the debug file itself.
  std::error_code ignored;
  const fs::path debug_path =
      fs::read_symlink(fmt::format("/proc/self/fd/{}", debug.fd()), ignored);
  candidates.push_back(debug_path.parent_path() / name);
  for (const fs::path& directory : DebugDirectories(search)) {
    candidates.push_back(directory / name.lexically_relative(kSystemDebugDirectory));
  }
  const auto belongs = [&](ElfFile& file) { return file.BuildId() == id; };
  ElfFile found = FirstAccepted(candidates, search, belongs);
  if (!found) found = FindBuildProduct(name, path, search, belongs);
  return OrFromServer(std::move(found), id, search);
}

ElfFile FindBuildProduct(const std::string& written_to, const std::string& path,
                         const DebugSearch& search, const Accept& accept) {
  Paths candidates = {search.moves.Apply(written_to), written_to};
  // The build tree may have moved as a whole, so each tail of the path is tried.
  const fs::path whole = fs::path(written_to).relative_path();
  fs::path tail;
  for (auto part = whole.end(); part != whole.begin();) {
    tail = tail.empty() ? *--part : *--part / tail;
    AddPlacesFor(tail, path, search, candidates);
  }
  return FirstAccepted(candidates, search, accept);
}

}  // namespace stackpoll
