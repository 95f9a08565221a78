#include "symbolize/isolated_symbolizer.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/argument_vector.h"
#include "base/error.h"
#include "base/files.h"
#include "base/own_command.h"
#include "base/text.h"
#include "elf/debuginfod.h"
#include "symbolize/naming_protocol.h"

namespace stackpoll {
namespace {

// For one address, the first of which has the whole file opened, and perhaps downloaded.
constexpr int kPatienceSeconds = 60;
constexpr int kDownloadPatienceSeconds = 900;

}  // namespace

SourceFrames IsolatedSymbolizer::Name(const std::string& path, int fd, ElfAddress address) {
  // After one failure the debug information is left alone, and after two the symbols too.
  while (fd >= 0 && (!HasFailedOn(fd) || failures_[fd] < 2)) {
    if (!socket_) StartHelper();
    const bool fresh = opened_.empty();
    if (std::optional<SourceFrames> frames = Ask(path, fd, address)) return std::move(*frames);
    // A helper that has died may have been killed, or been damaged by another file.
    if (fresh || timed_out_) ++failures_[fd];
    EndHelper();
  }
  return SourceFrames(1);
}

void IsolatedSymbolizer::StartHelper() {
  std::array<int, 2> ends{-1, -1};
  int failure = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno;
  UniqueFd ours{ends[0]};
  const UniqueFd theirs{ends[1]};
  if (failure == 0) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
    std::vector<std::string> words = OwnCommand();
    words.emplace_back(naming::kHelperArgument);
    const std::vector<char*> arguments = ArgumentVector(words);
    failure = posix_spawn(&helper_, "/proc/self/exe", &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
  }
  if (failure != 0) {
    throw Error("cannot start a process to read debug information: " + ErrnoText(failure),
                "check `ulimit -u` and `-n`");
  }
  socket_ = std::move(ours);
  naming::Send(socket_.get(), {std::string{naming::kRoot}}, search_.root);
  for (const std::string& directory : search_.directories) {
    naming::Send(socket_.get(), {std::string{naming::kDirectory}, directory});
  }
  for (const auto& [from, to] : search_.moves.moves) {
    naming::Send(socket_.get(), {std::string{naming::kMove}, from, to});
  }
}

void IsolatedSymbolizer::EndHelper() {
  if (!socket_) return;
  kill(helper_, SIGKILL);
  waitpid(helper_, nullptr, 0);
  socket_.Reset();
  opened_.clear();
}

std::optional<SourceFrames> IsolatedSymbolizer::Ask(const std::string& path, int fd,
                                                    ElfAddress address) {
  const std::string key = std::to_string(fd);
  if (opened_.insert(fd).second) {
    naming::Send(socket_.get(),
                 {std::string{naming::kOpen}, key, path, HasFailedOn(fd) ? "symbols" : "lines"},
                 fd);
  }
  naming::Send(socket_.get(), {std::string{naming::kName}, key, std::to_string(Raw(address))});
  timed_out_ = !AwaitAnswer();
  auto answer = timed_out_ ? std::nullopt : naming::Receive(socket_.get());
  if (!answer || answer->words.empty() || answer->words.size() % 3 != 0) return std::nullopt;
  SourceFrames frames;
  for (auto word = answer->words.begin(); word != answer->words.end(); word += 3) {
    frames.push_back({.function = std::move(word[0]),
                      .file = std::move(word[1]),
                      .line = std::max(ParseInteger<int>(word[2]).value_or(0), 0)});
  }
  return frames;
}

// Counted in waits, so that time for which we are suspended is not held against the helper.
bool IsolatedSymbolizer::AwaitAnswer() const {
  pollfd request{socket_.get(), POLLIN, 0};
  for (int left = WantsDebuginfod() ? kDownloadPatienceSeconds : kPatienceSeconds; left > 0;
       --left) {
    if (poll(&request, 1, 1000) > 0) return true;
  }
  return false;
}

}  // namespace stackpoll
