#include <fmt/format.h>

#include "base/text.h"
#include "report/export/exports.h"

namespace stackpoll {
namespace {

// The format has no escapes: ";" ends a frame, and "#" starts a comment.
std::string FoldedName(const std::string& name) {
  std::string text = ReplaceAll(name, ";", "；");
  return text.starts_with('#') ? text.replace(0, 1, "＃") : text;
}

// flamegraph.pl would take a number at the end of a name for a count.
std::string WithNumberJoined(std::string name) {
  const std::size_t before_number = name.find_last_not_of("0123456789.");
  if (before_number != std::string::npos && name[before_number] == ' ') name[before_number] = '_';
  return name;
}

}  // namespace

std::string FormatFolded(const CountedStacks& stacks) {
  std::vector<std::string> names;
  names.reserve(stacks.frames.size());
  for (const CountedStacks::Frame& frame : stacks.frames)
    names.push_back(WithNumberJoined(FoldedName(frame.Label())));
  std::map<std::string, std::int64_t> rows;
  for (const CountedStacks::Track& track : stacks.tracks) {
    for (const auto& [path, count] : track.stacks) {
      std::string row = FoldedName(track.name);
      for (const std::size_t frame : path) row.append(";").append(names[frame]);
      rows[row] += count;
    }
  }
  std::string text;
  for (const auto& [row, count] : rows) text += fmt::format("{} {}\n", row, count);
  return text;
}

}  // namespace stackpoll
