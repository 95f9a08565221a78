#pragma once

#include <string>
#include <vector>

namespace stackpoll {

// One call in the source. What is unknown is empty, or 0.
struct SourceFrame {
  std::string function;
  std::string file;
  int line = 0;

  bool operator==(const SourceFrame&) const = default;
};

// What one address stands for, innermost first: the inlined calls, then the real function.
// Never empty.
using SourceFrames = std::vector<SourceFrame>;

}  // namespace stackpoll
