#pragma once

#include <map>
#include <set>
#include <vector>

#include "cli/source_saver.h"
#include "gpu/cuda_calls.h"
#include "profile/builder.h"
#include "sampler/call_stack.h"
#include "symbolize/isolated_symbolizer.h"
#include "symbolize/jit_symbols.h"

namespace stackpoll {

// Turns unwound stacks into rows of a profile, and names each distinct address once.
class StackNamer {
 public:
  struct Named {
    Id stack = kNoId;
    std::string_view state;
    bool cut = false;
  };

  StackNamer(ProfileBuilder& builder, const TargetFiles& target);

  Named Name(const CallStack& stack, bool blocked);

  const BuildTimes& build_times() const { return build_times_; }

 private:
  // Both innermost first.
  struct Location {
    std::vector<Id> frames;
    std::vector<StateClue> clues;
    std::optional<ElfAddress> driver_function;
  };

  const Location& Lookup(const CodeLocation& code);

  ProfileBuilder& builder_;
  const TargetFiles& target_;
  IsolatedSymbolizer symbolizer_{target_.search};
  JitSymbols generated_code_;
  std::map<std::pair<const Module*, ElfAddress>, Location> locations_;
  BuildTimes build_times_;
  std::set<ElfAddress> yielding_driver_functions_;
};

}  // namespace stackpoll
