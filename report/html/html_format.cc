// Writes the data that page/data.d.ts describes.
#include "report/html/html_format.h"

#include <set>

#include "analysis/names/names.h"
#include "analysis/names/short_names.h"
#include "analysis/stats/lateness.h"
#include "analysis/views/call_tree.h"
#include "base/terminal_text.h"
#include "base/text.h"
#include "report/json/json_values.h"
#include "report/text/stalls.h"
#include "report/text/verdict_text.h"

namespace stackpoll {
namespace json {
namespace {

// Numbers each key in the order that it is met.
template <typename Key>
class Numbering {
 public:
  // `describe` gives the JSON of a new key.
  template <typename Describe>
  std::int64_t Of(const Key& key, Describe describe) {
    const auto [entry, is_new] = numbers_.try_emplace(key, std::ssize(numbers_));
    if (is_new) list_.push_back(describe());
    return entry->second;
  }
  const Json& list() const { return list_; }

 private:
  std::map<Key, std::int64_t> numbers_;
  Json list_ = Json::array();
};

class PageData {
 public:
  explicit PageData(const Analysis& analysis)
      : analysis_(analysis), profile_(analysis.profile()), report_(analysis.report()) {}

  Json Run(bool with_idle) {
    Json data = Summary();
    data["groups"] = Groups(with_idle);
    data["gpus"] = ArrayOf(report_.gpus, [this](const GpuReport& gpu) { return Gpu(gpu); });
    data["operations"] =
        ArrayOf(profile_.operations, [this](const OperationRow& row) { return Operation(row); });
    data["places"] = places_.list();
    data["stacks"] = stacks_.list();
    data["paths"] = paths_.list();
    data["sources"] = Sources();
    return data;
  }

 private:
  Json Summary() const {
    std::vector<std::int64_t> gaps;
    std::vector<Id> doubtful;
    std::int64_t last_ns = 0;
    for (const InstantRow& instant : profile_.instants) {
      gaps.push_back(instant.time_ns / 1000 - std::exchange(last_ns, instant.time_ns) / 1000);
      if (MayBeBiased(instant)) doubtful.push_back(instant.id);
    }
    const auto printable = [](const std::string& text) { return Printable(text); };
    const std::int64_t begin_ns = std::min(analysis_.begin_ns(), last_ns);
    return {
        {"title",
         report_.processes.empty() ? "" : Printable(ProgramName(report_, report_.processes[0]))},
        {"command", report_.processes.empty() ? "" : Printable(report_.processes[0].command)},
        {"selection", Printable(report_.selection)},
        {"confidence", report_.confidence},
        {"z", analysis_.estimator().z()},
        {"beginNs", begin_ns},
        {"endNs",
         std::max(begin_ns + report_.run.duration_ns + report_.run.paused_ns, last_ns + 1)},
        {"missed", report_.run.missed},
        {"verdict", ArrayOf(VerdictSentences(report_), printable)},
        {"warnings",
         ArrayOf(report_.warnings,
                 [](const Warning& w) { return Printable(w.code + ": " + w.message); })},
        {"gapsUs", gaps},
        {"doubtful", doubtful}};
  }

  std::int64_t PlaceNumber(const Place& place) {
    return places_.Of(place, [&]() -> Json {
      const std::string function = FunctionOrOffset(place);
      return {{"file", files_.try_emplace(place.file, files_.size()).first->second},
              {"line", place.line},
              {"location", place.file.empty() ? "" : Printable(Location(place))},
              {"name", Printable(DisplayName(function))},
              {"function", Printable(function)}};
    });
  }

  std::int64_t PathNumber(const Observation& thread) {
    const Id group = analysis_.GroupOf(thread);
    const std::vector<Id> waits(thread.WaitsFor().begin(), thread.WaitsFor().end());
    return paths_.Of({group, thread.stack, thread.state, waits}, [&]() -> Json {
      const Frames frames = analysis_.Shown(group, thread.stack);
      std::int64_t stack = -1;
      for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
        const std::pair key{stack, PlaceNumber(Place::Of(**frame))};
        stack = stacks_.Of(key, [&] { return Json(key); });
      }
      return {{"stack", stack},
              {"state", Printable(DescribeState(thread.state).label)},
              {"waits", waits}};
    });
  }

  Json Groups(bool with_idle) {
    const std::vector<const GroupReport*> groups = analysis_.report().GroupsInView(with_idle);
    std::vector<std::vector<std::int64_t>> runs(groups.size());
    std::vector<std::optional<std::size_t>> latest(profile_.threads.size());
    ForEachInstant(profile_, [&](const Instant& instant) {
      for (const Observation& thread : instant.threads) {
        const std::size_t group = Index(analysis_.GroupOf(thread));
        if (groups[group] == nullptr) continue;
        std::vector<std::int64_t>& list = runs[group];
        std::optional<std::size_t>& at = latest[Index(thread.thread)];
        const std::int64_t path = PathNumber(thread);
        if (at && list[*at] + list[*at + 1] == instant.id && list[*at + 2] == path) {
          ++list[*at + 1];
          continue;
        }
        at = list.size();
        list.insert(list.end(), {instant.id, 1, path});
      }
    });
    Json json = Json::array();
    for (const GroupReport* group : groups) {
      if (group == nullptr) continue;
      std::vector<std::int64_t>& list = runs[Index(group->id)];
      for (std::size_t at = list.size(); at > 3; at -= 3) list[at - 3] -= list[at - 6];
      json.push_back(
          {{"name", Printable(GroupLabel(*group))}, {"threads", group->threads}, {"runs", list}});
    }
    return json;
  }

  Json Gpu(const GpuReport& gpu) const {
    std::vector<Id> activity;
    for (const ActivityRow& row : profile_.activity) {
      if (row.gpu == gpu.gpu.id) activity.insert(activity.end(), {row.instant, row.operation});
    }
    return {{"name", Printable(GpuLabel(gpu.gpu))},
            {"knownNs", ArrayOf(profile_.UsesOf(gpu.gpu.id),
                                [](const GpuUse& use) {
                                  return Json::array({use.known_from_ns, use.known_until_ns});
                                })},
            {"activity", activity}};
  }

  Json Operation(const OperationRow& row) {
    Json json = {{"name", Printable(TemplateName(row.name))},
                 {"function", Printable(row.name)},
                 {"kind", Printable(row.kind)},
                 {"lines", Json::array()},
                 {"tree", Json::array()}};
    const KernelReport* kernel = analysis_.report().KernelOf(row.id);
    if (kernel == nullptr) return json;
    for (const KernelLine& line : kernel->lines) {
      if (line.is_kernel) continue;
      const auto stall = [](const NamedShare& named) -> Json {
        return {{"name", Printable(named.name)},
                {"words", StallInWords(named.name)},
                {"share", ShareJson(named.share)}};
      };
      json["lines"].push_back({{"place", PlaceNumber(line.place)},
                               {"share", ShareJson(line.in_kernel)},
                               {"stalls", ArrayOf(line.stalls, stall)}});
    }
    json["tree"] = ArrayOf(KernelTree(analysis_, *kernel), [this](const CallNode& node) -> Json {
      return {{"place", PlaceNumber(node.place)},
              {"depth", node.depth},
              {"share", ShareJson(node.total)}};
    });
    return json;
  }

  Json Sources() const {
    std::vector<Json> sources(files_.size());
    for (const auto& [file, number] : files_)
      sources[number] = {{"path", Printable(file)}, {"lines", Json::array()}};
    for (const SourceRow& row : profile_.sources) {
      const auto file = files_.find(row.file);
      if (file == files_.end()) continue;
      sources[file->second]["lines"].push_back(
          {row.line, Printable(ReplaceAll(row.text, "\t", "    "))});
    }
    return sources;
  }

  const Analysis& analysis_;
  const Dataset& profile_;
  const Report& report_;
  std::map<std::string, std::size_t> files_;
  Numbering<Place> places_;
  Numbering<std::pair<std::int64_t, std::int64_t>> stacks_;
  Numbering<std::tuple<Id, Id, std::string_view, std::vector<Id>>> paths_;
};

}  // namespace
}  // namespace json

std::string FormatHtml(const Analysis& analysis, bool with_idle) {
  constexpr std::string_view kMark = "\"@DATA@\"";
  std::string page{HtmlTemplate()};
  // Without a "<", nothing in the data can end its element or start a comment.
  std::string data;
  for (const char c : json::Dump(json::PageData(analysis).Run(with_idle), -1)) {
    c == '<' ? data += "\\u003c" : data += c;
  }
  return page.replace(page.find(kMark), kMark.size(), data);
}

}  // namespace stackpoll
