#include "tests/support/files.h"

#include <cmath>
#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "base/text.h"

namespace stackpoll::test {

std::string Built(std::string_view path) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / path;
}

std::string Source(std::string_view path) {
  return (std::filesystem::path(Built(STACKPOLL_SOURCE_FROM_BUILD)) / path).lexically_normal();
}

int LineWith(std::string_view source_path, std::string_view marker) {
  std::ifstream file(Source(source_path));
  int found = 0;
  int matches = 0;
  int number = 1;
  for (std::string line; std::getline(file, line); ++number) {
    if (!Contains(line, marker)) continue;
    found = number;
    ++matches;
  }
  if (matches != 1) throw std::runtime_error("not on exactly one line: " + std::string{marker});
  return found;
}

void WriteFile(const std::string& path, std::string_view contents) {
  std::ofstream(path, std::ios::binary) << contents;
}

bool IsStudy() { return Environment("STACKPOLL_STUDY").has_value(); }

double FourSigma(double share, double n) { return 4 * std::sqrt(share * (1 - share) / n); }

}  // namespace stackpoll::test
