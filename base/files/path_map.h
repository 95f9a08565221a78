#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

namespace stackpoll {

// Where folders that a build wrote into its debug information have gone since.
struct PathMap {
  std::vector<std::pair<std::string, std::string>> moves;  // Old and new.

  // By the first move whose old folder holds `path`. Without one, `path` as it is.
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
