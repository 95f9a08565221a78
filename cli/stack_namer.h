#pragma once

#include <map>
#include <vector>

#include "gpu/cuda_calls.h"
#include "profile/builder.h"
#include "sampler/unwinder.h"
#include "symbolize/symbolizer.h"

namespace stackpoll {

// Turns unwound stacks into rows of a profile, and names each distinct address once.
class StackNamer {
 public:
  struct Named {
    Id stack = kNoId;
    std::string_view state;
  };

  explicit StackNamer(ProfileBuilder& builder) : builder_(builder) {}

  Named Name(const CallStack& stack, bool blocked);

 private:
  // Both innermost first.
  struct Location {
    std::vector<Id> frames;
    std::vector<StateClue> clues;
  };

  const Location& Lookup(const CodeLocation& code);

  ProfileBuilder& builder_;
  std::map<const Module*, Symbolizer> symbolizers_;
  std::map<std::pair<const Module*, ElfAddress>, Location> locations_;
};

}  // namespace stackpoll
