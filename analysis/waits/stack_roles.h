#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "analysis/instants.h"
#include "analysis/names/own_code.h"
#include "runtimes/waits.h"

namespace stackpoll {

// What a stack's frames say about its part in a wait.
struct StackRole {
  std::string_view wait;              // By names alone.
  const Handoff* waits_in = nullptr;  // Below any code of the user's.
  std::uint32_t works_in = 0;         // A bit for each of Handoffs().
  bool has_own_code = false;          // Of a worker: in what it was handed.
  bool waits_plainly = false;         // Its own code calls the language's means of waiting.
  bool in_python = false;             // Nothing but libc is below its innermost Python line.
  bool in_own_python = false;         // And that line is the user's.
  bool has_python = false;
  bool reaps = false;  // It is in one of libc's waits for a process.
  bool collects_garbage = false;
  bool in_collective = false;
  bool in_cuda_copy = false;

  bool WorksIn(const Handoff& handoff) const {
    return ((works_in >> static_cast<unsigned>(&handoff - Handoffs().data())) & 1U) != 0;
  }
};

class StackRoles {
 public:
  StackRoles(const Profile& profile, const OwnCode& own_code);

  const StackRole& Of(Id stack) const;

  // One of kWaitKinds if it is blocked, and otherwise empty.
  std::string_view WaitOf(const Observation& thread) const;

  // For a stack of a runtime's own thread, such as autograd's: that of the thread which it works
  // for, if nearly all that wait for it are on one line. Otherwise kNoId.
  Id ServedBy(Id stack) const;

 private:
  struct FrameRole {
    const Handoff* waits_in = nullptr;
    std::uint32_t works_in = 0;
  };

  StackRole Find(Id stack) const;
  Id FindWaiter(const Handoff& handoff) const;

  const Profile& profile_;
  const OwnCode& own_code_;
  std::vector<FrameRole> frames_;
  mutable std::vector<std::optional<StackRole>> stacks_;  // From kNoId on.
  mutable std::map<const Handoff*, Id> waiters_;
};

}  // namespace stackpoll
