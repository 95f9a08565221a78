#include "symbolize/helper/helper_main.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <map>

#include "base/files/files.h"
#include "base/text.h"
#include "elf/debuginfod.h"
#include "symbolize/helper/helper_protocol.h"
#include "symbolize/symbolizer.h"

namespace stackpoll {
namespace {

void BecomeExpendable() {
  prctl(PR_SET_NAME, "sp-naming");
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  // If a file makes us run the machine out of memory, the kernel must pick us and not the target.
  const UniqueFd score{open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC)};
  WriteAll(score.get(), "1000");
}

std::vector<std::string> ToWords(const SourceFrames& frames) {
  std::vector<std::string> words = {std::string{helper_protocol::kFrames}};
  for (const SourceFrame& frame : frames) {
    words.insert(words.end(), {frame.function, frame.file, std::to_string(frame.line)});
  }
  return words;
}

void ReportDownload(const Download& download) {
  helper_protocol::Send(
      STDIN_FILENO,
      {std::string{helper_protocol::kDownload}, std::to_string(static_cast<int>(download.state)),
       std::to_string(download.bytes), std::to_string(download.total)});
}

}  // namespace

int RunSymbolizerHelper() {
  BecomeExpendable();
  WatchDownloads(ReportDownload);
  UniqueFd root;
  DebugSearch search{.debuginfod = true};
  std::map<std::string, Symbolizer> symbolizers;
  while (std::optional<helper_protocol::Message> request = helper_protocol::Receive(STDIN_FILENO)) {
    const std::vector<std::string>& word = request->words;
    if (word.at(0) == helper_protocol::kRoot) {
      root = std::move(request->file);
      search.root = root.get();
    } else if (word[0] == helper_protocol::kDirectory) {
      search.directories.push_back(word.at(1));
    } else if (word[0] == helper_protocol::kMove) {
      search.moves.moves.emplace_back(word.at(1), word.at(2));
    } else if (word[0] == helper_protocol::kOffline) {
      LeaveDebuginfodServersAlone();
    } else if (word[0] == helper_protocol::kClose) {
      symbolizers.erase(word.at(1));
    } else if (word[0] == helper_protocol::kOpen) {
      symbolizers.try_emplace(
          word.at(1), word.at(2), request->file.get(), search,
          word.at(3) == "lines" ? Symbolizer::Depth::kLines : Symbolizer::Depth::kSymbols);
    } else {
      const ElfAddress address{ParseInteger<std::uint64_t>(word.at(2)).value_or(0)};
      helper_protocol::Send(STDIN_FILENO, ToWords(symbolizers.at(word[1]).Name(address)));
    }
  }
  return 0;
}

}  // namespace stackpoll
