#pragma once

#include <string>

#include "base/unique_fd.h"

namespace stackpoll {

// A folder in a target's own file system, with copies of libraries that it cannot otherwise see.
// It is removed with this object, or by a process of its own if we are killed; what the target has
// loaded from it stays mapped.
class Staging {
 public:
  // Throws Error if none of the usual temporary folders under `root` can hold a library.
  explicit Staging(int root);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  // Copies one of our files there, and returns its path for the target. Throws Error.
  std::string Add(const std::string& path);

 private:
  void StartCleaner();
  void Remove() const;

  UniqueFd parent_;
  UniqueFd folder_;
  std::string parent_path_;
  std::string name_;
  pid_t cleaner_ = 0;
  UniqueFd lifeline_;  // The cleaner waits for this to close.
};

}  // namespace stackpoll
