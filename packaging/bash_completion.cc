#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "packaging/fillings.h"

namespace stackpoll {
namespace {

std::string BashOffer(const OptionSynopsis& option) {
  switch (OfferFor(option)) {
    case Offer::kChoices:
      return ReplaceAll(option.value, "|", " ");
    case Offer::kFiles:
      return ":files";
    case Offer::kFolders:
      return ":folders";
    case Offer::kPids:
      return ":pids";
    case Offer::kNothing:
      break;
  }
  return ":nothing";
}

std::string BashCase(const CommandSynopsis& command) {
  std::vector<std::string> names;
  std::string values;
  for (const OptionSynopsis& option : command.options) {
    names.insert(names.end(), option.names.begin(), option.names.end());
    if (option.value.empty()) continue;
    values += fmt::format("        {}) value='{}' ;;\n", fmt::join(option.names, " | "),
                          BashOffer(option));
  }
  const char* files = command.operands.empty() ? ":nothing" : ":files";
  return fmt::format(
      "    {})\n      options='{}'\n      operand={}\n      case $previous in\n{}      esac\n"
      "      ;;\n",
      command.name, fmt::join(names, " "), command.takes_pids ? ":pids" : files, values);
}

}  // namespace

Fillings BashFillings(const std::vector<CommandSynopsis>& commands) {
  std::vector<std::string> names;
  std::string cases;
  for (const CommandSynopsis& command : commands) {
    names.push_back(command.name);
    cases += BashCase(command);
  }
  return {{"@BASH_COMMANDS@", fmt::to_string(fmt::join(names, " "))}, {"@BASH_CASES@\n", cases}};
}

}  // namespace stackpoll
