#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "base/clock.h"
#include "elf/debuginfod.h"

namespace stackpoll {

// Keeps the one deadline that the debuginfod servers have for a whole recording, and tells the user
// what is being waited for. Only silence counts: a download goes on as long as bytes keep coming.
class DownloadWatch {
 public:
  // `show` may be null.
  explicit DownloadWatch(std::function<void(const std::string&)> show);

  void Note(const Download& download);

  // Adds `elapsed` to the time spent on the request for `module`. Returns false to give up.
  bool Wait(Duration elapsed, const std::string& module);

  bool given_up() const { return given_up_; }

  // The warning to show after giving up. It is returned once.
  std::optional<std::string> TakeFailure() { return std::exchange(failure_, std::nullopt); }

 private:
  std::string Progress(const std::string& module) const;

  std::function<void(const std::string&)> show_;
  Duration deadline_;
  Download download_;
  Duration silent_{};  // Since the last byte of this request.
  Duration wasted_{};  // In earlier ones that failed.
  Duration until_shown_ = std::chrono::seconds(1);
  bool given_up_ = false;
  std::optional<std::string> failure_;
};

}  // namespace stackpoll
