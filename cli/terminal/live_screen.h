#pragma once

#include <termios.h>

#include <optional>
#include <string>

namespace stackpoll {

// The whole terminal, with keys read as they are typed. It is given back as it was.
class LiveScreen {
 public:
  static bool IsPossible();

  LiveScreen() = default;
  LiveScreen(const LiveScreen&) = delete;
  LiveScreen& operator=(const LiveScreen&) = delete;
  ~LiveScreen() { Release(); }

  // Shows as much of `text` as fits above `footer`. Does nothing in the background.
  void Draw(const std::string& text, const std::string& footer);

  std::optional<char> TakeKey();

  // Until the next Draw().
  void Release();

  // For a signal handler.
  static void ReleaseInCrash();

 private:
  void GiveBack();

  bool held_ = false;
  std::optional<termios> saved_;
  std::string drawn_;
};

}  // namespace stackpoll
