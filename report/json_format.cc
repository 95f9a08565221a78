#include "report/json_format.h"

#include <nlohmann/json.hpp>

#include <cmath>

namespace stackpoll {
namespace {

using Json = nlohmann::ordered_json;

Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <typename Rows, typename Convert>
Json ArrayOf(const Rows& rows, Convert convert) {
  Json array = Json::array();
  for (const auto& row : rows) array.push_back(convert(row));
  return array;
}

Json ShareJson(const Share& share) {
  Json json = {{"fraction", share.fraction}, {"low", share.low}, {"high", share.high}};
  if (share.hits) json["hits"] = *share.hits;
  json["n"] = share.n == std::floor(share.n) ? Json(std::llround(share.n)) : Json(share.n);
  return json;
}

Json SharesByName(const std::vector<NamedShare>& shares) {
  Json json = Json::object();
  for (const NamedShare& named : shares) json[named.name] = ShareJson(named.share);
  return json;
}

Json NamedShares(const std::vector<NamedShare>& shares, const char* name, const char* share) {
  return ArrayOf(shares, [&](const NamedShare& named) -> Json {
    return {{name, OrNull(named.name)}, {share, ShareJson(named.share)}};
  });
}

Json PlaceJson(const Place& place) {
  Json json = {{"file", OrNull(place.file)},
               {"line", place.line > 0 ? Json(place.line) : Json()},
               {"function", OrNull(place.function)}};
  if (!place.module.empty()) json.update({{"module", place.module}, {"offset", place.offset}});
  return json;
}

Json LineJson(const LineShare& line) {
  Json json = PlaceJson(line.place);
  json.update({{"total", ShareJson(line.total)},
               {"self", ShareJson(line.self)},
               {"waits_for", NamedShares(line.waits_for, "name", "share")}});
  return json;
}

Json FunctionJson(const FunctionShare& function) {
  return {{"function", OrNull(function.function)},
          {"module", OrNull(function.module)},
          {"total", ShareJson(function.total)},
          {"self", ShareJson(function.self)}};
}

Json GroupJson(const GroupReport& group) {
  return {{"name", group.name},
          {"entry", OrNull(group.entry)},
          {"processes", Json::array({group.process})},
          {"main", group.main},
          {"idle", group.idle},
          {"threads", group.threads},
          {"samples", group.samples},
          {"thread_samples", group.thread_samples},
          {"incomplete_stacks", group.incomplete_stacks},
          {"cut_stacks", group.cut_stacks},
          {"states", SharesByName(group.states)},
          {"lines", ArrayOf(group.lines, LineJson)},
          {"functions", ArrayOf(group.functions, FunctionJson)}};
}

Json KernelFunctionJson(const KernelLine& function) {
  return {{"function", OrNull(function.place.function)},
          {"total", ShareJson(function.total)},
          {"in_kernel", ShareJson(function.in_kernel)}};
}

Json KernelLineJson(const KernelLine& line) {
  Json json = PlaceJson(line.place);
  json.update({{"total", ShareJson(line.total)},
               {"in_kernel", ShareJson(line.in_kernel)},
               {"stalls", SharesByName(line.stalls)}});
  return json;
}

Json KernelJson(const KernelReport& kernel) {
  return {{"name", OrNull(kernel.name)},
          {"total", ShareJson(kernel.total)},
          {"functions", ArrayOf(kernel.functions, KernelFunctionJson)},
          {"lines", ArrayOf(kernel.lines, KernelLineJson)}};
}

Json GpuJson(const GpuReport& gpu) {
  return {{"name", OrNull(gpu.gpu.name)},
          {"uuid", OrNull(gpu.gpu.uuid)},
          {"processes", Json::array({gpu.gpu.process})},
          {"level", gpu.gpu.level},
          {"busy", ShareJson(gpu.busy)},
          {"unknown", ShareJson(gpu.unknown)},
          {"pc_samples",
           {{"total", gpu.pc_samples},
            {"dropped", gpu.dropped_samples},
            {"non_user", gpu.non_user_samples}}},
          {"copies", NamedShares(gpu.copies, "name", "total")},
          {"kernels", ArrayOf(gpu.kernels, KernelJson)},
          {"device_functions", NamedShares(gpu.device_functions, "function", "of_pc_samples")}};
}

Json ProcessJson(const ProcessRow& process) {
  return {{"id", process.id},           {"pid", process.pid},
          {"host", process.host},       {"rank", process.rank ? Json(*process.rank) : Json()},
          {"command", process.command}, {"engine", process.engine}};
}

Json WarningJson(const Warning& warning) {
  return {{"code", warning.code}, {"message", warning.message}};
}

Json RunShareJson(const RunShare& row) {
  return {{"name", OrNull(row.name)},
          {"module", OrNull(row.module)},
          {"gpu", row.gpu != kNoId ? Json(row.gpu) : Json()},
          {"total", ShareJson(row.total)},
          {"self", ShareJson(row.self)}};
}

}  // namespace

std::string FormatJson(const Report& report) {
  const Json json = {{"schema", 1},
                     {"samples", report.samples},
                     {"missed", report.run.missed},
                     {"late", report.late},
                     {"in_doubt", report.in_doubt},
                     {"duration_s", static_cast<double>(report.run.duration_ns) / 1e9},
                     {"confidence", report.confidence},
                     {"warnings", ArrayOf(report.warnings, WarningJson)},
                     {"processes", ArrayOf(report.processes, ProcessJson)},
                     {"groups", ArrayOf(report.groups, GroupJson)},
                     {"gpus", ArrayOf(report.gpus, GpuJson)},
                     {"whole_run", ArrayOf(report.whole_run, RunShareJson)}};
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace stackpoll
