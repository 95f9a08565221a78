// OpenCL's loader, and the drivers behind it.
#include <array>

#include "base/text.h"
#include "profile/thread_states.h"
#include "runtimes/runtime.h"

namespace stackpoll {
namespace {

constexpr auto kOpenClModules =
    std::to_array<std::string_view>({"libOpenCL.so", "libpocl", "libnvidia-opencl.so", "libamdocl",
                                     "libigdrcl.so", "libintelocl.so"});

constexpr auto kOpenClWaits =
    std::to_array<std::string_view>({"clFinish", "clWaitForEvents", "clEnqueueRead",
                                     "clEnqueueWrite", "clEnqueueMap", "clEnqueueSVMMap"});

}  // namespace

constinit const Runtime kOpenCl{
    .modules = kOpenClModules,
    .waits = [](std::string_view function,
                std::string_view) { return ContainsAny(function, kOpenClWaits); },
    .wait_state = state::kOpenClWait};

}  // namespace stackpoll
