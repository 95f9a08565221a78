#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/analysis.h"

namespace stackpoll {

// One sample, with all its frames.
struct DrawnStack {
  struct Frame {
    FrameRow row;
    bool own = false;  // The user's code.
  };

  std::int64_t time_ns = 0;
  ThreadRow thread;
  std::string state;
  std::vector<std::string> waits_for;
  std::vector<Frame> frames;  // Innermost first.
  bool complete = false;
};

struct DrawnStacks {
  std::vector<DrawnStack> stacks;  // In time order.
  std::size_t population = 0;      // How many there were to draw from.
};

// Draws `count` samples, each as likely as any other.
DrawnStacks DrawStacks(const Analysis& analysis, std::size_t count, std::uint64_t seed,
                       bool with_idle);

}  // namespace stackpoll
