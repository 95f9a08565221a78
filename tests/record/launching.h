#pragma once

#include <csignal>
#include <filesystem>

#include "base/files/files.h"
#include "process/procfs.h"
#include "tests/support/workshop.h"

namespace stackpoll::test {

inline pid_t ParentPid(pid_t pid) {
  const std::string status = ReadFile("/proc/" + std::to_string(pid) + "/status").value_or("");
  return static_cast<pid_t>(StatusNumber(status, "PPid"));
}

inline bool IsGone(pid_t pid) { return StateLetter(pid) == '?' || StateLetter(pid) == 'Z'; }

// `root` and its descendants, parents first.
inline std::vector<pid_t> ProcessTree(pid_t root) {
  std::multimap<pid_t, pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto pid = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (pid > 0) children.emplace(ParentPid(pid), pid);
  }
  std::vector<pid_t> tree = {root};
  for (std::size_t i = 0; i < tree.size(); ++i) {
    const auto [first, last] = children.equal_range(tree[i]);
    for (auto child = first; child != last; ++child) tree.push_back(child->second);
  }
  return tree;
}

// Every signal that a program on glibc can catch.
inline std::vector<int> CatchableSignals() {
  std::vector<int> signals;
  for (int signal = 1; signal <= SIGRTMAX; ++signal) {
    const bool reserved = signal > SIGSYS && signal < SIGRTMIN;
    if (signal != SIGKILL && signal != SIGSTOP && !reserved) signals.push_back(signal);
  }
  return signals;
}

// Kills a process that a test has started through another, if the test leaves it running.
class Descendant {
 public:
  explicit Descendant(pid_t pid)
      : pid_(pid), directory_(OpenToRead("/proc/" + std::to_string(pid))) {}
  Descendant(const Descendant&) = delete;
  Descendant& operator=(const Descendant&) = delete;
  ~Descendant() {
    if (ReadFile("stat", directory_.get())) kill(pid_, SIGKILL);
  }
  pid_t pid() const { return pid_; }

 private:
  pid_t pid_;
  UniqueFd directory_;
};

}  // namespace stackpoll::test
