#pragma once

#include <string>
#include <vector>

#include "profile/builder.h"

namespace stackpoll::test {

// Builds a profile of one process in memory, sample by sample.
class Sketch {
 public:
  Sketch();

  // The first thread is the main one.
  Id Thread(const std::string& name);

  // Outermost first. A frame with no module is given the program's.
  Id Stack(std::vector<FrameRow> frames);

  // Instants are 5 ms apart. Returns the new one.
  // A late one is uncertain as a whole, as before format 5.
  Id Instant(std::int64_t queued_ns = 0);
  void Sample(Id thread, Id stack, std::string_view state = state::kCpu, bool complete = true);

  ProfileBuilder& builder() { return builder_; }
  Profile& rows() { return rows_; }

  // Through a real file, so with the order and the checks that the reader gives.
  Profile Finish();

 private:
  Profile rows_;
  ProfileBuilder builder_{rows_};
};

FrameRow Line(const std::string& function, const std::string& file, std::int64_t line);

}  // namespace stackpoll::test
