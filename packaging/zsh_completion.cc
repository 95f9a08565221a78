// Specifications for _arguments and _describe; see zshcompsys(1).
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "packaging/fillings.h"

namespace stackpoll {
namespace {

std::string ZshQuoted(const std::string& text) {
  return "'" + ReplaceAll(text, "'", "'\\''") + "'";
}

std::string ZshEscaped(std::string text) {
  for (const char* special : {"\\", "[", "]", ":"}) {
    text = ReplaceAll(text, special, std::string{"\\"} + special);
  }
  return text;
}

std::string ZshAction(const OptionSynopsis& option) {
  switch (OfferFor(option)) {
    case Offer::kChoices:
      return "(" + ReplaceAll(option.value, "|", " ") + ")";
    case Offer::kFiles:
      return "_files";
    case Offer::kFolders:
      return "_files -/";
    case Offer::kPids:
      return "_pids";
    case Offer::kNothing:
      break;
  }
  return " ";
}

std::string ZshSpec(const OptionSynopsis& option, const std::string& name) {
  const std::string start =
      (option.repeats ? "*" : fmt::format("({})", fmt::join(option.names, " "))) + name;
  if (option.value.empty()) return fmt::format("{}[{}]", start, ZshEscaped(option.help));
  return fmt::format("{}{}[{}]:{}:{}", start, name.starts_with("--") ? "=" : "+",
                     ZshEscaped(option.help), ZshEscaped(option.value), ZshAction(option));
}

std::string ZshCase(const CommandSynopsis& command) {
  std::vector<std::string> specs;
  for (const OptionSynopsis& option : command.options) {
    for (const std::string& name : option.names) specs.push_back(ZshQuoted(ZshSpec(option, name)));
  }
  if (command.takes_pids) specs.emplace_back("'*:PID:_pids'");
  for (const OperandSynopsis& operand : command.operands) {
    specs.push_back(fmt::format("'{}:{}:_files'", operand.repeats ? "*" : "", operand.name));
  }
  return fmt::format("  {})\n    specs=(\n      {}\n    )\n    ;;\n", command.name,
                     fmt::join(specs, "\n      "));
}

}  // namespace

Fillings ZshFillings(const std::vector<CommandSynopsis>& commands) {
  std::string names;
  std::string cases;
  for (const CommandSynopsis& command : commands) {
    names += "  " + ZshQuoted(command.name + ":" + command.summary) + "\n";
    cases += ZshCase(command);
  }
  return {{"@ZSH_COMMANDS@\n", names}, {"@ZSH_CASES@\n", cases}};
}

}  // namespace stackpoll
