#include "runtimes/runtime.h"

#include "base/text.h"

namespace stackpoll {

const Runtime* RuntimeOf(std::string_view function, std::string_view module) {
  for (const Runtime* runtime : kRuntimes) {
    if (runtime->owns != nullptr ? runtime->owns(function, module)
                                 : StartsWithAny(BaseName(module), runtime->modules))
      return runtime;
  }
  return nullptr;
}

bool IsRuntimeFile(std::string_view module) {
  return std::ranges::any_of(kRuntimes, [file = BaseName(module)](const Runtime* runtime) {
    return StartsWithAny(file, runtime->modules) || StartsWithAny(file, runtime->helpers);
  });
}

}  // namespace stackpoll
