#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/address.h"
#include "base/unique_fd.h"

namespace stackpoll {

// The names in a perf-PID.map file, whose lines are "START SIZE NAME" with two hexadecimal numbers.
class JitMap {
 public:
  // Takes the next bytes of the file. A later line replaces those whose code it overlaps.
  void Append(std::string_view text);

  // Empty if no line covers it.
  std::string_view NameAt(RuntimeAddress address) const;

 private:
  struct Entry {
    std::uint64_t end;
    std::string name;
  };

  void AddLine(std::string_view line);

  std::string partial_line_;
  std::map<std::uint64_t, Entry> entries_;
};

// Symbolizes JIT code from the file that its runtime writes for perf, and follows it as it grows.
class JitSymbols {
 public:
  // `pid` is the target's pid in its own namespace. `root` is its root folder, and is borrowed.
  JitSymbols(std::int64_t pid, int root);

  std::string_view NameAt(RuntimeAddress address, uid_t owner);

 private:
  void CatchUp(uid_t owner);

  std::string path_;
  int root_;
  UniqueFd file_;
  off_t read_ = 0;
  JitMap map_;
};

}  // namespace stackpoll
