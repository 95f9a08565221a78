// The command line as the parser defines it, for the man page and the completions to be made from.
#pragma once

#include <string>
#include <vector>

namespace stackpoll {

struct OptionSynopsis {
  std::vector<std::string> names;  // With their dashes, the short ones first.
  std::string value;               // Such as FILE or text|json; empty for a flag.
  std::string help;
  bool repeats = false;
};

struct OperandSynopsis {
  std::string name;
  std::string help;
  bool required = false;
  bool repeats = false;
};

struct CommandSynopsis {
  std::string name;
  std::string summary;
  bool takes_pids = false;  // Bare ones, as operands.
  std::vector<OperandSynopsis> operands;
  std::vector<OptionSynopsis> options;
};

}  // namespace stackpoll
