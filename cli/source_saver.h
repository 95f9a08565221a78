#pragma once

#include <map>
#include <string>
#include <vector>

#include "profile/profile.h"
#include "sampler/process.h"
#include "symbolize/source_file.h"

namespace stackpoll {

// Copies the source around sampled lines into a profile, which can then be read anywhere.
class SourceSaver {
 public:
  explicit SourceSaver(const Process& process);

  // Adds source rows for the frames that `pending` holds.
  void SaveAroundFrames(Profile& pending);

 private:
  struct File {
    std::vector<std::string> lines;
    std::vector<bool> saved;
  };

  FileOwner owner_;
  UniqueFd root_;
  std::map<std::string, File> files_;
};

}  // namespace stackpoll
