#pragma once

#include <string>
#include <string_view>

namespace stackpoll {

enum class Readers {
  kOwner,
  kAsUsual,  // Those of the file that is replaced, or else by the umask.
};

enum class Saved {
  kWhole,
  kForRootOnly,  // Under sudo, in the place of a file that was not the user's.
  kReaderGone,   // From a pipe.
};

// Makes `bytes` the contents of `path`. Links are followed, and a FIFO or a device is written to.
// If the disk is full, an earlier file stays as it was. Throws Error.
Saved SaveFile(const std::string& path, std::string_view bytes, Readers readers);

}  // namespace stackpoll
