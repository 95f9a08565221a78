#include "symbolize/helper/download_watch.h"

#include <fmt/format.h>

#include <csignal>

#include "base/files/files.h"
#include "base/secrets/secrets.h"
#include "base/text.h"

namespace stackpoll {
namespace {

constexpr int kUsualDeadlineSeconds = 5;

// A server that has begun to send is reachable, and the network may only be slow.
constexpr int kTimeoutFactorOnceBegun = 3;

constexpr Duration kShowInterval = std::chrono::seconds(3);

// The client's own variable, in which 0 or less means none.
Duration ChosenDeadline() {
  const int seconds = ParseInteger<int>(Trim(Environment("DEBUGINFOD_TIMEOUT").value_or("")))
                          .value_or(kUsualDeadlineSeconds);
  constexpr int kYear = 365 * 24 * 3600;
  return std::chrono::seconds(seconds > 0 ? std::min(seconds, kYear) : kYear);
}

// Signals are blocked, and nobody takes them while the last samples are symbolized.
bool IsAskedToEnd() {
  sigset_t pending;
  return sigpending(&pending) == 0 &&
         (sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1);
}

std::string Servers() { return MaskSecrets(Trim(Environment("DEBUGINFOD_URLS").value_or(""))); }

}  // namespace

DownloadWatch::DownloadWatch(std::function<void(const std::string&)> show)
    : show_(std::move(show)), deadline_(ChosenDeadline()) {}

void DownloadWatch::Note(const Download& download) {
  if (download.state == Download::State::kFailed) wasted_ += silent_;
  if (download.state != Download::State::kUnderWay || download.bytes > download_.bytes)
    silent_ = {};
  download_ = download;
}

bool DownloadWatch::Wait(Duration elapsed, const std::string& module) {
  silent_ += elapsed;
  if (wasted_ + silent_ >= deadline_ * (download_.bytes > 0 ? kTimeoutFactorOnceBegun : 1)) {
    given_up_ = true;
    failure_ = fmt::format(
        "the debuginfod server ({}) sent nothing for {:.0f} s and was asked no more, so {} and "
        "others may lack lines; unset DEBUGINFOD_URLS, or set DEBUGINFOD_TIMEOUT to more seconds",
        Servers(), Seconds(wasted_ + silent_), BaseName(module));
    return false;
  }
  if (IsAskedToEnd()) {
    given_up_ = true;
    failure_ = fmt::format(
        "the wait for debuginfod was interrupted, so {} and others may lack lines; "
        "record again and let it finish",
        BaseName(module));
    return false;
  }
  until_shown_ -= elapsed;
  if (until_shown_ <= Duration::zero()) {
    until_shown_ = kShowInterval;
    if (show_) show_(Progress(module));
  }
  return true;
}

std::string DownloadWatch::Progress(const std::string& module) const {
  if (download_.bytes <= 0) {
    return fmt::format("asking debuginfod ({}) about {}; giving up after {:.0f} s more of silence",
                       Servers(), BaseName(module), Seconds(deadline_ - wasted_ - silent_));
  }
  const auto megabytes = [](std::int64_t bytes) { return static_cast<double>(bytes) / 1e6; };
  return fmt::format(
      "downloading the debug file of {} from debuginfod: {:.1f} MB{}", BaseName(module),
      megabytes(download_.bytes),
      download_.total > 0
          ? fmt::format(", {:.0f}%", 100 * megabytes(download_.bytes) / megabytes(download_.total))
          : "");
}

}  // namespace stackpoll
