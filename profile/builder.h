#pragma once

#include <map>
#include <typeindex>
#include <utility>

#include "profile/profile.h"

namespace stackpoll {

// Adds `next` to a run of the same thread, if it follows directly and is identical. True if it did.
bool ExtendRun(SampleRow& run, const SampleRow& next);

// Turns a stream of samples into rows: interns frames, stacks and operations, and joins a thread's
// identical consecutive samples. New rows are appended to `out`, which a writer may empty at will.
class ProfileBuilder {
 public:
  explicit ProfileBuilder(Profile& out) : out_(out) {}

  Profile& out() { return out_; }

  // The id in `frame` is ignored.
  Id InternFrame(FrameRow frame);
  Id InternStack(Id caller, Id frame);
  Id InternOperation(std::string_view kind, const std::string& name);
  Id InternRange(const std::string& name);

  // The next id in a table that several processes add to.
  template <typename Row>
  Id NewId() {
    return next_ids_[typeid(Row)]++;
  }

  // The id in `instant` is ignored.
  Id AddInstant(InstantRow instant);
  // Of the latest instant, whatever `sample` says. One that `stays` is of all later instants too,
  // until the thread's next sample or EndRun().
  void AddSample(SampleRow sample, bool stays = false);
  void EndRun(Id thread);

  // Appends the runs that may yet grow, as they stand. In a file, a later version replaces them.
  void FlushOpenRuns();

  void Warn(Warning warning);

 private:
  Profile& out_;
  std::map<FrameRow, Id> frames_;
  std::map<std::pair<Id, Id>, Id> stacks_;
  std::map<std::pair<std::string, std::string>, Id> operations_;
  std::map<std::string, Id> ranges_;
  std::map<std::type_index, Id> next_ids_;
  struct OpenRun {
    SampleRow row;
    bool stays = false;
  };
  std::map<Id, OpenRun> open_runs_;  // By thread.
  std::vector<Warning> warnings_;
  Id instants_ = 0;
};

}  // namespace stackpoll
