#include "report/names.h"

#include <fmt/format.h>

#include "base/text.h"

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

std::string FunctionOrOffset(const Place& place) {
  if (!place.function.empty() || !place.file.empty()) return place.function;
  if (place.module.empty()) return "[generated code]";
  return fmt::format("{}+{:#x}", BaseName(place.module), static_cast<std::uint64_t>(place.offset));
}

}  // namespace stackpoll
