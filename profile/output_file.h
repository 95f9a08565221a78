#pragma once

#include <string>

#include "base/files/draft.h"

namespace stackpoll {

// The place that a new profile goes to. Creating it proves that the place can be written, and
// leaves an existing profile alone; only Publish() moves that aside, to PATH.old. Both are then for
// their owner alone.
class OutputFile {
 public:
  // Throws Error if the profile could not be saved at `path`, or only at the cost of another file.
  explicit OutputFile(std::string path);

  // After this, path() is an empty profile, ready for a ProfileWriter.
  void Publish();

  // For a recording that has failed: the previous profile gets its name back, and this one is .old.
  void Demote() const;

  // Waits until the profile is on the disk.
  void Sync() const;

  const std::string& path() const { return path_; }

 private:
  void CheckReplaceable() const;

  std::string path_;
  std::string destination_;  // With symbolic links followed.
  std::string backup_;
  Draft draft_;
  bool kept_previous_ = false;
};

}  // namespace stackpoll
