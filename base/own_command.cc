#include "base/own_command.h"

#include <sys/auxv.h>

#include <cerrno>

#include "base/files/files.h"
#include "base/text.h"

namespace stackpoll {

std::vector<std::string> OwnCommand() {
  // Where the kernel has put the loader, unless the loader is what it was asked to run.
  if (getauxval(AT_BASE) != 0) return {"stackpoll"};
  // The loader hides itself and its options from main, but not from /proc.
  const std::string line = ReadFile("/proc/self/cmdline").value_or("");
  std::vector<std::string> words;
  for (std::string_view rest = line; !rest.empty();) {
    if (words.emplace_back(TakeUntil(rest, '\0')) == program_invocation_name) break;
  }
  return words;
}

}  // namespace stackpoll
