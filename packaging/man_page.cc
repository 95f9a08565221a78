#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "cli/options/examples.h"
#include "packaging/fillings.h"

namespace stackpoll {
namespace {

// A bare hyphen may be set as one that a shell does not take, and a leading dot starts a request.
std::string Roff(std::string_view text) {
  return "\\&" + ReplaceAll(ReplaceAll(std::string{text}, "\\", "\\e"), "-", "\\-");
}

std::string ManEntry(const std::string& term, std::string_view meaning) {
  return fmt::format(".TP\n{}\n{}\n", term, Roff(meaning));
}

std::string ManExamples(std::string_view command) {
  std::string entries;
  for (const Example& example : Examples()) {
    if (example.command != command) continue;
    entries += ManEntry("\\fBstackpoll " + Roff(example.arguments) + "\\fR", example.meaning);
  }
  return entries;
}

std::string ManUsage(const CommandSynopsis& command) {
  std::string usage = fmt::format("\\fBstackpoll {}\\fR [\\fIoptions\\fR]", command.name);
  if (command.takes_pids) usage += " \\fIPID\\fR...";
  for (const OperandSynopsis& operand : command.operands) {
    const std::string name = "\\fI" + operand.name + "\\fR" + (operand.repeats ? "..." : "");
    usage += operand.required ? " " + name : " [" + name + "]";
  }
  return usage;
}

std::string ManSection(const CommandSynopsis& command) {
  std::string text = fmt::format(".SS {}\n{}.\n{}.PP\nIt takes:\n", command.name,
                                 Roff(command.summary), ManExamples(command.name));
  for (const OperandSynopsis& operand : command.operands) {
    text += ManEntry("\\fI" + operand.name + "\\fR", operand.help);
  }
  for (const OptionSynopsis& option : command.options) {
    std::string term = "\\fB" + Roff(fmt::to_string(fmt::join(option.names, ", "))) + "\\fR";
    if (!option.value.empty()) term += " \\fI" + Roff(option.value) + "\\fR";
    text += ManEntry(term, option.help + (option.repeats ? "; can be repeated" : ""));
  }
  return text;
}

}  // namespace

Fillings ManFillings(const std::vector<CommandSynopsis>& commands) {
  std::vector<std::string> usages;
  std::string sections;
  for (const CommandSynopsis& command : commands) {
    usages.push_back(ManUsage(command));
    sections += ManSection(command);
  }
  return {{"@VERSION@", STACKPOLL_VERSION},
          {"@MAN_USAGE@", fmt::to_string(fmt::join(usages, "\n.br\n"))},
          {"@MAN_EXAMPLES@\n", ManExamples("")},
          {"@MAN_COMMANDS@\n", sections}};
}

}  // namespace stackpoll
