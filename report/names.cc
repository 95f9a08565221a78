#include "report/names.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include "base/text.h"
#include "report/selection.h"

namespace stackpoll {
namespace {

// The length of an operator's name at the start of `text`, whose brackets are not to be paired.
std::size_t OperatorLength(std::string_view text) {
  constexpr std::string_view kOperator = "operator";
  if (!text.starts_with(kOperator)) return 0;
  if (text.starts_with("operator()")) return kOperator.size() + 2;
  const std::string_view symbols = text.starts_with("operator ") ? "(" : "( ";
  const std::size_t end = std::min(text.find_first_of(symbols, kOperator.size()), text.size());
  const bool identifier = end > kOperator.size() &&
                          (std::isalnum(static_cast<unsigned char>(text[kOperator.size()])) != 0 ||
                           text[kOperator.size()] == '_');
  return identifier ? 0 : end;
}

bool NamesTail(const std::string& pattern, const std::string& text, const std::string& separator) {
  if (text.empty()) return false;
  return text == pattern || text.ends_with(separator + pattern) ||
         fnmatch(pattern.c_str(), text.c_str(), 0) == 0 ||
         fnmatch(("*" + separator + pattern).c_str(), text.c_str(), 0) == 0;
}

}  // namespace

std::string ShortName(std::string_view function) {
  if (!Contains(function, "(") && !Contains(function, "<")) return std::string{function};
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string name;
  int depth = 0;
  bool after_parameters = false;
  for (std::string_view rest = function; !rest.empty();) {
    std::size_t step = 1;
    const char c = rest.front();
    if (rest.starts_with(kAnonymous)) {
      step = kAnonymous.size();
    } else if (const std::size_t length = depth == 0 ? OperatorLength(rest) : 0; length > 0) {
      name += rest.substr(0, step = length);
      after_parameters = true;
    } else if (c == '(' || c == '<') {
      ++depth;
    } else if (c == ')' || c == '>') {
      after_parameters |= --depth == 0 && c == ')';
    } else if (depth == 0 && c == ' ') {
      // Before the parameters a space ends the return type; after them it starts a qualifier.
      if (!after_parameters) name.clear();
      if (after_parameters) step = std::min(rest.find_first_of(":<("), rest.size());
    } else if (depth == 0) {
      name += c;
    }
    rest.remove_prefix(step);
  }
  return name.empty() || depth != 0 ? std::string{function} : name;
}

std::string ShortKernelName(std::string_view kernel) {
  const std::size_t open = kernel.find('<');
  const std::size_t close = kernel.rfind(">(");
  if (close == std::string_view::npos || open > close) return ShortName(kernel);
  return ShortName(kernel).append(kernel.substr(open, close + 1 - open));
}

std::string FunctionOrOffset(const Place& place) {
  if (!place.function.empty() || !place.file.empty()) return place.function;
  if (place.module.empty()) return "[generated code]";
  return fmt::format("{}+{:#x}", BaseName(place.module), static_cast<std::uint64_t>(place.offset));
}

std::string Location(const Place& place) {
  return fmt::format("{}:{}", BaseName(place.file),
                     place.line > 0 ? std::to_string(place.line) : "?");
}

std::string ShortLabel(const Place& place) {
  return place.file.empty() ? ShortName(FunctionOrOffset(place)) : Location(place);
}

std::string GroupLabel(const GroupReport& group) { return group.main ? "main thread" : group.name; }

std::string GpuLabel(const GpuRow& gpu) {
  return fmt::format("GPU {}{}", gpu.id, gpu.name.empty() ? "" : " (" + gpu.name + ")");
}

std::string_view StateLabel(std::string_view state) {
  if (state == state::kCpu) return "running";
  if (state == state::kGpuWait) return "waiting for GPU";
  if (state == state::kCudaApi) return "in CUDA calls";
  if (state == kFilteredOut) return "filtered out";
  return state;
}

std::string ProgramName(const Report& report, const ProcessRow& process) {
  const auto main = std::ranges::find_if(
      report.groups, [&](const GroupReport& g) { return g.main && g.process == process.id; });
  std::string_view command = process.command;
  const std::string_view program = BaseName(TakeUntil(command, ' '));
  // The kernel keeps 15 bytes of a thread's name, and a script's is not that of its interpreter.
  return main == report.groups.end() || program.starts_with(main->name) ? std::string{program}
                                                                        : main->name;
}

std::string Plural(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool NamesFunction(const std::string& pattern, const std::string& function) {
  return (!function.empty() && pattern == function) ||
         NamesTail(pattern, ShortName(function), "::");
}

bool NamesPath(const std::string& pattern, const std::string& path) {
  return NamesTail(pattern, path, "/");
}

}  // namespace stackpoll
