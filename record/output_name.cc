#include "record/output_name.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <filesystem>

#include "base/files/draft.h"
#include "base/text.h"
#include "process/rank.h"

namespace stackpoll {
namespace {

// The pattern itself if it gives each rank its own name; otherwise a.db gives a.%r.db.
std::string PatternForEachRank(const std::string& pattern) {
  const auto name = [&](pid_t pid, const char* host, int rank) {
    return ExpandOutputName(pattern, pid, host, rank).value();
  };
  const std::string first = name(1, "a", 0);
  // Processes on two hosts can have one pid.
  if (name(1, "a", 1) != first || (name(2, "a", 0) != first && name(1, "b", 0) != first))
    return pattern;
  std::filesystem::path path = pattern;
  return path.replace_extension(".%r" + path.extension().string());
}

}  // namespace

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::optional<std::string> ExpandOutputName(std::string_view pattern, pid_t pid,
                                            std::string_view host, std::int64_t rank) {
  std::string name;
  for (std::string_view rest = pattern; !rest.empty();) {
    const std::string_view code = rest.substr(0, rest.front() == '%' ? 2 : 1);
    rest.remove_prefix(code.size());
    if (code == "%p") {
      name += std::to_string(pid);
    } else if (code == "%h") {
      name += host;
    } else if (code == "%r") {
      name += std::to_string(rank);
    } else if (code == "%%" || code.front() != '%') {
      name += code.front();
    } else {
      return std::nullopt;
    }
  }
  return name;
}

std::string OutputPattern(const RecordConfig& config) {
  return config.has_peers() ? PatternForEachRank(config.output) : config.output;
}

std::string OutputPath(const RecordConfig& config, const Process& first) {
  const std::optional<Rank> rank = config.rank ? config.rank : RankOf(first);
  const std::string pattern = OutputPattern(config);
  const std::filesystem::path path =
      ExpandOutputName(pattern, first.pid(), HostName(), rank ? rank->number : 0).value();
  // No one rank could make the folder for the others. A failure shows when the file is opened.
  if (Contains(pattern, "%r")) CreateFolders(path.parent_path());
  return path;
}

}  // namespace stackpoll
