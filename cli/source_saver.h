#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/target_files.h"
#include "profile/builder.h"

namespace stackpoll {

// When each module was written, since 1970, by its path.
using BuildTimes = std::map<std::string, std::chrono::nanoseconds>;

// Copies the source around sampled lines into a profile, which can then be read anywhere.
class SourceSaver {
 public:
  explicit SourceSaver(const TargetFiles& target) : target_(target) {}

  // Adds source rows for the frames that the builder has put out, and warns of each file that has
  // been written since its module was.
  void SaveAroundFrames(ProfileBuilder& builder, const BuildTimes& build_times);

 private:
  struct File {
    std::vector<std::string> lines;
    std::vector<bool> saved;
    std::chrono::nanoseconds modified_unix{};
    bool flagged = false;
  };

  File& Read(const std::string& path);
  void FlagIfStale(File& file, const FrameRow& frame, const BuildTimes& build_times,
                   ProfileBuilder& builder);

  const TargetFiles& target_;
  std::map<std::string, File> files_;
  int flagged_ = 0;
};

}  // namespace stackpoll
