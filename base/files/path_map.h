#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

namespace stackpoll {

// Maps folders named in debug information to where they are now, like gdb's substitute-path.
struct PathMap {
  std::vector<std::pair<std::string, std::string>> moves;  // Old and new.

  // Applies the first move whose old folder contains `path`. Without one, `path` is unchanged.
  std::string Apply(const std::string& path) const {
    for (const auto& [from, to] : moves) {
      const std::filesystem::path inside = std::filesystem::path(path).lexically_relative(
          std::filesystem::path(from).lexically_normal());
      if (inside == ".") return to;
      if (!inside.empty() && (*inside.begin() != ".." || from == ".")) return to / inside;
    }
    return path;
  }
};

}  // namespace stackpoll
