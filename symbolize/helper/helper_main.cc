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
  std::vector<std::string> words = {std::string{naming::kFrames}};
  for (const SourceFrame& frame : frames) {
    words.insert(words.end(), {frame.function, frame.file, std::to_string(frame.line)});
  }
  return words;
}

void ReportDownload(const Download& download) {
  naming::Send(STDIN_FILENO,
               {std::string{naming::kDownload}, std::to_string(static_cast<int>(download.state)),
                std::to_string(download.bytes), std::to_string(download.total)});
}

}  // namespace

int RunNamingHelper() {
  BecomeExpendable();
  WatchDownloads(ReportDownload);
  UniqueFd root;
  DebugSearch search{.debuginfod = true};
  std::map<std::string, Symbolizer> symbolizers;
  while (std::optional<naming::Message> request = naming::Receive(STDIN_FILENO)) {
    const std::vector<std::string>& word = request->words;
    if (word.at(0) == naming::kRoot) {
      root = std::move(request->file);
      search.root = root.get();
    } else if (word[0] == naming::kDirectory) {
      search.directories.push_back(word.at(1));
    } else if (word[0] == naming::kMove) {
      search.moves.moves.emplace_back(word.at(1), word.at(2));
    } else if (word[0] == naming::kOffline) {
      LeaveDebuginfodServersAlone();
    } else if (word[0] == naming::kClose) {
      symbolizers.erase(word.at(1));
    } else if (word[0] == naming::kOpen) {
      symbolizers.try_emplace(
          word.at(1), word.at(2), request->file.get(), search,
          word.at(3) == "lines" ? Symbolizer::Depth::kLines : Symbolizer::Depth::kSymbols);
    } else {
      const ElfAddress address{ParseInteger<std::uint64_t>(word.at(2)).value_or(0)};
      naming::Send(STDIN_FILENO, ToWords(symbolizers.at(word[1]).Name(address)));
    }
  }
  return 0;
}

}  // namespace stackpoll
