// Finds the files that hold a module's debug information. Each candidate must prove that it belongs
// to the module, since a file of the right name may be left over from another build.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/files/path_map.h"
#include "elf/elf_file.h"

namespace stackpoll {

struct DebugSearch {
  int root = -1;                         // The target's root folder, tried before ours. Borrowed.
  std::vector<std::string> directories;  // From --debug-dir.
  PathMap moves;                         // From --source-map.
  bool debuginfod = false;
  bool python = true;  // Whether Python frames take the place of the interpreter's.
};

// The separate debug file of the module at `path`, by build id or by .gnu_debuglink.
ElfFile FindDebugFile(const ElfFile& module, const std::string& path, const DebugSearch& search);

// The file of shared entries that dwz has made for `debug`, which belongs to the module at `path`.
ElfFile FindSharedDebugFile(ElfFile& debug, const std::string& path, const DebugSearch& search);

// The first file that `accept` takes, of those that may be what a compiler or linker wrote to
// `written_to`: there, beside the module at `path`, or in a debug folder.
ElfFile FindBuildProduct(const std::string& written_to, const std::string& path,
                         const DebugSearch& search, const std::function<bool(ElfFile&)>& accept);

}  // namespace stackpoll
