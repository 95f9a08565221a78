// A step of the build: fill_template TEMPLATE OUTPUT
#include <cstdio>
#include <fstream>

#include "base/files/files.h"
#include "base/text.h"
#include "cli/options/options.h"
#include "packaging/fillings.h"

namespace stackpoll {
namespace {

void Fill(const std::string& source, const std::string& output) {
  std::optional<std::string> text = ReadFile(source);
  if (!text) throw std::runtime_error("cannot read " + source + ": " + ErrnoText());
  const std::vector<CommandSynopsis> commands = DescribeCommands();
  for (const Fillings& fillings :
       {ManFillings(commands), BashFillings(commands), ZshFillings(commands)}) {
    for (const auto& [name, filling] : fillings) text = ReplaceAll(*text, name, filling);
  }
  if (!(std::ofstream(output) << *text << std::flush)) {
    throw std::runtime_error("cannot write " + output + ": " + ErrnoText());
  }
}

}  // namespace
}  // namespace stackpoll

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw std::runtime_error("give a template and an output");
    stackpoll::Fill(argv[1], argv[2]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "fill_template: %s\n", error.what());
    return 1;
  }
}
