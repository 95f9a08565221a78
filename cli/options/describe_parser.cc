#include "cli/options/describe_parser.h"

namespace stackpoll {
namespace {

bool Repeats(const CLI::Option& option) { return option.get_items_expected_max() > 1; }

OptionSynopsis DescribeOption(const CLI::Option& option) {
  OptionSynopsis synopsis{.help = option.get_description(), .repeats = Repeats(option)};
  for (const std::string& name : option.get_snames()) synopsis.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) synopsis.names.push_back("--" + name);
  if (option.get_items_expected_max() > 0) synopsis.value = option.get_type_name();
  return synopsis;
}

}  // namespace

CommandSynopsis DescribeParser(const CLI::App& command) {
  CommandSynopsis synopsis{.name = command.get_name(),
                           .summary = command.get_description(),
                           .takes_pids = command.get_allow_extras()};
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_positional()) {
      synopsis.operands.push_back({option->get_name(true), option->get_description(),
                                   option->get_required(), Repeats(*option)});
    } else {
      synopsis.options.push_back(DescribeOption(*option));
    }
  }
  return synopsis;
}

}  // namespace stackpoll
