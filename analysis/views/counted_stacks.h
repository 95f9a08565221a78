#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/analysis.h"

namespace stackpoll {

// A profile as whole stacks with whole counts, which is all that other tools can hold. Every text
// in it is printable.
struct CountedStacks {
  struct Frame {
    std::string function;  // Never empty.
    std::string file;
    std::int64_t line = 0;
    std::string module;
    bool on_gpu = false;

    // Sets a kernel apart from the host function of the same name that launches it.
    std::string Label() const { return on_gpu ? "[GPU] " + function : function; }
    auto operator<=>(const Frame&) const = default;
  };

  // A thread group's samples, or a GPU's operations at each instant.
  struct Track {
    std::string name;
    bool is_gpu = false;
    std::map<std::vector<std::size_t>, std::int64_t> stacks;  // Outermost frame first; not empty.
  };

  std::string program;
  RunRow run;
  std::vector<Frame> frames;
  std::vector<Track> tracks;
};

CountedStacks CountStacks(const Analysis& analysis, bool with_idle);

}  // namespace stackpoll
