#include "report/json/json_format.h"
#include "report/json/json_values.h"

namespace stackpoll {
namespace json {
namespace {

Json WithChange(Json identity, const DiffRow& row) {
  identity.update({{"group", row.group},
                   {"before", ShareJson(row.before)},
                   {"after", ShareJson(row.after)},
                   {"change", EstimateJson(row.change, "fraction")},
                   {"significant", row.significant()}});
  if (row.seconds) {
    identity["seconds"] = {{"before", EstimateJson(row.seconds->before, "value")},
                           {"after", EstimateJson(row.seconds->after, "value")},
                           {"change", EstimateJson(row.seconds->change, "value")}};
  }
  return identity;
}

Json LineChangeJson(const DiffRow& row) {
  Json identity = PlaceJson(row.place);
  identity.update({{"line_before", row.line_before > 0 ? Json(row.line_before) : Json()},
                   {"kernel", OrNull(row.kernel)}});
  return WithChange(identity, row);
}

Json FunctionChangeJson(const DiffRow& row) {
  return WithChange({{"function", OrNull(row.place.function)}, {"module", OrNull(row.module)}},
                    row);
}

Json KernelChangeJson(const DiffRow& row) {
  return WithChange({{"name", OrNull(row.place.function)}}, row);
}

Json DiffJson(const Diff& diff) {
  const auto run = [](const Diff::Run& side) -> Json {
    return {{"samples", side.samples}, {"duration_s", side.duration_s}};
  };
  return {{"schema", 1},
          {"confidence", diff.confidence},
          {"before", run(diff.before)},
          {"after", run(diff.after)},
          {"warnings", ArrayOf(diff.warnings, WarningJson)},
          {"lines", ArrayOf(diff.lines, LineChangeJson)},
          {"functions", ArrayOf(diff.functions, FunctionChangeJson)},
          {"kernels", ArrayOf(diff.kernels, KernelChangeJson)}};
}

}  // namespace
}  // namespace json

std::string FormatJson(const Diff& diff) { return json::Dump(json::DiffJson(diff), 1); }

}  // namespace stackpoll
