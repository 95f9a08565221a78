// The OpenMP runtimes of GCC, LLVM and Intel.
#include <array>

#include "base/text.h"
#include "runtimes/runtime.h"

namespace stackpoll {
namespace {

constexpr auto kOpenMpModules =
    std::to_array<std::string_view>({"libgomp", "libomp.", "libomp-", "libiomp5"});

// These share out a loop, and may spin on a lock for a moment.
constexpr auto kOpenMpWork =
    std::to_array<std::string_view>({"_next", "__kmpc_dispatch", "_static_init"});

}  // namespace

// Its waits have no names once it is stripped, so any other function may be one.
constinit const Runtime kOpenMp{.modules = kOpenMpModules,
                                .waits = [](std::string_view function, std::string_view) {
                                  return !ContainsAny(function, kOpenMpWork);
                                }};

}  // namespace stackpoll
