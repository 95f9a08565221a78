#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace stackpoll {

// A failure that ends the command. `what()` is the cause; `main` prints it and the remedy once.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& cause, std::string remedy = {})
      : std::runtime_error(cause), remedy_(std::move(remedy)) {}

  const std::string& remedy() const { return remedy_; }

  // Cause and remedy as one sentence, for when the failure is reported as a warning.
  std::string Sentence() const { return remedy_.empty() ? what() : what() + ("; " + remedy_); }

 private:
  std::string remedy_;
};

inline std::string ErrnoText(int code = errno) { return std::generic_category().message(code); }

}  // namespace stackpoll
