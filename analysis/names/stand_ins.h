// Rows that stand for code which cannot be divided into lines or functions.
#pragma once

#include <optional>

#include "analysis/report.h"
#include "runtimes/foreign.h"

namespace stackpoll {

class StandIns {
 public:
  explicit StandIns(const Profile& profile);

  // Whether the frame is that of a runtime whose lines cannot be read, or of code that a runtime or
  // a library has made and left without a name.
  bool IsOfRuntime(const FrameRow& frame) const;

  // One row for such a runtime, and one for all the unnamed code of a shared library that is not
  // one of kRuntimes.
  std::optional<Place> For(const FrameRow& frame) const;

  const ForeignRuntime* RuntimeOf(const FrameRow& frame) const;

 private:
  std::map<std::string, const ForeignRuntime*, std::less<>> runtimes_;  // By module.
  bool has_python_ = false;
};

// Whether a row is one of those, or that of unknown callers, or of code without a name. Nobody
// could remove it.
bool IsStandIn(const Place& place);

// A line may also own the samples with unknown callers that do not show it, which are that part of
// all.
inline Share WithUnplaced(Share share, double unplaced) {
  share.high = std::min(share.high + unplaced, 1.0);
  return share;
}

}  // namespace stackpoll
