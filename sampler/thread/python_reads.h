#pragma once

#include <map>
#include <optional>

#include "sampler/capture.h"

namespace stackpoll {

// Samples one running Python thread by reading its frames, and decides when that is not enough:
// see docs/design/python.md.
class PythonReads {
 public:
  struct Read {
    std::optional<python::RunningFrames> frames;
    bool wants_capture = true;
    // Settled before the read, so that the choice between the two favours no line.
    bool prefers_stop = false;
  };

  Read ReadNow(const ThreadWatch& watch, bool may_stop);

  // The instant's stack, if no capture is made.
  RawStack Alone(const Read& read, const ThreadWatch& watch) const;

  // The instant's stack, with the capture that followed the read. Nothing if that is the capture's.
  std::optional<RawStack> Join(const Read& read, const Captured& captured,
                               const ThreadWatch& watch);

 private:
  using Line = std::pair<const python::Code*, int>;

  bool IsPlain(const python::Frame& frame) const;
  void NoteLeaf(const python::Frame& frame, const Module* leaf);

  std::shared_ptr<const StackCopy> native_;  // Of the last capture.
  // How often a line has been found inside the interpreter; negative once it has been in other
  // code.
  std::map<Line, int> plain_;
  int captures_wanted_ = 8;
  int since_capture_ = 0;
  // The recent share of stops that a system call drew away from the read's line, and their number.
  double drawn_ = 0;
  double stops_ = 0;
  double unsure_ = 0;  // The recent share of reads that may have lost a call.
};

}  // namespace stackpoll
