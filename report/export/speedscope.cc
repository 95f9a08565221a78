#include "report/export/exports.h"
#include "report/json/json_values.h"

namespace stackpoll {

std::string FormatSpeedscope(const CountedStacks& stacks) {
  using json::Json;
  // speedscope merges what has one index, and its views are by function.
  std::map<std::pair<std::string, std::string>, std::size_t> functions;
  std::vector<std::size_t> function_of;
  Json frames = Json::array();
  for (const CountedStacks::Frame& frame : stacks.frames) {
    const auto [entry, is_new] =
        functions.try_emplace({frame.Label(), frame.file}, functions.size());
    function_of.push_back(entry->second);
    if (!is_new) continue;
    frames.push_back({{"name", frame.Label()}});
    if (!frame.file.empty()) frames.back()["file"] = frame.file;
  }
  const auto profile_of = [&](const CountedStacks::Track& track) -> Json {
    std::map<std::vector<std::size_t>, std::int64_t> merged;
    std::int64_t total = 0;
    for (const auto& [lines, count] : track.stacks) {
      std::vector<std::size_t> path = lines;
      for (std::size_t& frame : path) frame = function_of[frame];
      merged[path] += count;
      total += count;
    }
    return {{"type", "sampled"},
            {"name", track.name},
            {"unit", "none"},
            {"startValue", 0},
            {"endValue", total},
            {"samples", json::ArrayOf(merged, [](const auto& stack) { return stack.first; })},
            {"weights", json::ArrayOf(merged, [](const auto& stack) { return stack.second; })}};
  };
  return json::Dump({{"$schema", "https://www.speedscope.app/file-format-schema.json"},
                     {"name", stacks.program},
                     {"exporter", "stackpoll@" STACKPOLL_VERSION},
                     {"shared", {{"frames", frames}}},
                     {"profiles", json::ArrayOf(stacks.tracks, profile_of)}},
                    -1);
}

}  // namespace stackpoll
