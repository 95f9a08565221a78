#pragma once

#include <map>
#include <set>
#include <span>
#include <tuple>

#include "python/frame_walker.h"

namespace stackpoll::python {

// The calls that a program is known to make: which instruction calls which code. A read of a
// running thread can pair a caller with a callee from another moment, and this tells such pairs.
class KnownCalls {
 public:
  // The thread's first frame has an empty caller.
  bool Has(const RawFrame& caller, const RawFrame& callee) const {
    return calls_.contains({caller.code, callee.code, caller.position});
  }

  // Whether the instruction that it is at is known to call any code.
  bool IsAtCall(const RawFrame& frame) const;

  // For frames that were all there at once, innermost first.
  void Learn(std::span<const RawFrame> frames);

  // For a call that several reads in a row have agreed on. It is learnt the second time.
  void NoteStable(const RawFrame& caller, const RawFrame& callee);
  void CountStillRead() { ++still_reads_; }

  // For a call that is not known: whether it is to be put down to a torn read, and not to a call
  // that is still to be learnt.
  bool SeemsTorn(const RawFrame& caller, const RawFrame& callee);

  // For frames that several reads have shown at one instruction. Returns false if one of their
  // calls takes a stop to confirm.
  bool NoteLasting(std::span<const RawFrame> frames, bool may_stop);

  // Whether a still thread has shown the caller to call that code, and never from this instruction.
  // Torn reads of a short loop show just that, and agree on it now and then.
  bool IsKnownFromElsewhere(const RawFrame& caller, const RawFrame& callee) const;

 private:
  using Call = std::tuple<std::uint64_t, std::uint64_t, std::uint64_t>;

  std::set<Call> calls_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> certain_;  // The pairs that Learn() has had.
  std::set<Call> stable_once_;
  // By the two code objects: the count of still reads when they were first seen together.
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::uint64_t> unconfirmed_;
  std::uint64_t still_reads_ = 0;
};

}  // namespace stackpoll::python
