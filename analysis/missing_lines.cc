#include "analysis/missing_lines.h"

#include <fmt/format.h>

#include "analysis/names/stand_ins.h"
#include "base/text.h"
#include "runtimes/library_code.h"

namespace stackpoll {
namespace {

constexpr double kWorthAdvice = 0.05;

bool LacksLine(const Place& place) {
  return place.file.empty() && !IsAddedLeaf(place.function) && place.function != kUnknownCaller;
}

std::string_view ModuleOf(const Place& place, const GroupReport& group) {
  if (place.function.empty() || !place.module.empty()) return place.module;
  const auto function =
      std::ranges::find(group.functions, place.function, &FunctionShare::function);
  return function != group.functions.end() ? function->module : std::string_view{};
}

bool Calls(const GroupReport& group, std::string_view prefix) {
  return std::ranges::any_of(group.functions,
                             [&](auto& one) { return one.function.starts_with(prefix); });
}

// Empty where nothing that we know of would help.
std::string AdviceOn(const Place& place, const GroupReport& group) {
  if (const ForeignRuntime* runtime = ForeignRuntimeWithRow(place.function)) {
    // What is left then is the runtime's own work.
    const bool names_its_code = std::ranges::any_of(group.functions, [](const FunctionShare& one) {
      return one.module.empty() && !one.function.empty() && !one.function.starts_with('[');
    });
    const bool has_unnamed_code =
        std::ranges::any_of(group.functions, [&](const FunctionShare& one) {
          return one.module.empty() && one.function == runtime->row &&
                 one.self.fraction > kWorthAdvice;
        });
    return names_its_code && !has_unnamed_code ? "" : std::string{runtime->advice};
  }
  if (place == Place{}) {
    return "some hot code was made at run time, and has no name; have its runtime write a perf map "
           "or "
           "a jitdump, or use GDB's JIT interface";
  }
  const std::string_view module = ModuleOf(place, group);
  if (module.empty()) {
    return Calls(group, "cpython::")
               ? "Numba's functions have lines if the program is started with NUMBA_DEBUGINFO=1"
               : "";
  }
  if (IsInstalled(module)) {
    return fmt::format(
        "{} has no line information; install its debug symbols if its packager has them, or set "
        "DEBUGINFOD_URLS",
        BaseName(module));
  }
  std::string_view option = "with -g";
  if (Calls(group, "std::rt::lang_start"))
    option = "with -g, or `debug = true` in its Cargo profile,";
  if (Calls(group, "runtime.")) option = "without -s or -w in -ldflags,";
  return fmt::format(
      "some hot code of {} has no line information; rebuild it {} and do not strip it, or "
      "install its debug symbols",
      BaseName(module), option);
}

}  // namespace

double ShareWithoutLines(const GroupReport& group) {
  double sum = 0;
  for (const LineShare& line : group.lines)
    sum += LacksLine(line.place) && line.place != Place{} ? line.self.fraction : 0;
  return sum;
}

std::optional<std::string> AdviseOnMissingLines(const GroupReport& group) {
  // Each takes a pass over the functions.
  constexpr std::size_t kMostRows = 200;
  std::vector<const LineShare*> rows;
  for (const LineShare& line : group.lines) {
    if (LacksLine(line.place) && line.self.fraction > 0) rows.push_back(&line);
  }
  std::ranges::stable_sort(rows, std::greater{}, [](auto* line) { return line->self.fraction; });
  std::map<std::string, double> shares;
  double sum = 0;
  for (const LineShare* line : std::span{rows}.first(std::min(rows.size(), kMostRows))) {
    const std::string advice = AdviceOn(line->place, group);
    if (advice.empty()) continue;
    shares[advice] += line->self.fraction;
    sum += line->self.fraction;
  }
  if (sum <= kWorthAdvice) return std::nullopt;
  return std::ranges::max_element(shares, {}, [](const auto& one) { return one.second; })->first;
}

}  // namespace stackpoll
