#include "runtimes/stack_owners.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "gpu/protocol/protocol.h"
#include "runtimes/cuda.h"

namespace stackpoll {
namespace {

bool IsLoader(std::string_view module) { return module.starts_with("ld-"); }

template <typename Predicate>
bool HasFrameIn(const CallStack& stack, Predicate matches) {
  return std::ranges::any_of(stack.frames, [&](const auto& f) { return matches(ModuleOf(f)); });
}

// The module of the function that a thread was started with.
std::string_view EntryModule(const CallStack& stack) {
  if (!stack.complete) return {};
  const auto entry = std::find_if(stack.frames.rbegin(), stack.frames.rend(),
                                  [](const auto& frame) { return !IsLibc(ModuleOf(frame)); });
  return entry != stack.frames.rend() ? ModuleOf(*entry) : "";
}

}  // namespace

std::string_view ModuleOf(const CodeLocation& frame) {
  return frame.module != nullptr ? BaseName(frame.module->path()) : "";
}

bool IsLibc(std::string_view module) {
  // Before glibc 2.34 it came in several files, which were named after their version.
  constexpr auto kNames = std::to_array<std::string_view>(
      {"libc.so", "libc-2.", "libpthread.so", "libpthread-2.", "libdl.so", "libdl-2."});
  return StartsWithAny(module, kNames);
}

bool IsInLoader(const CallStack& stack) { return HasFrameIn(stack, IsLoader); }

bool IsInDriver(const CallStack& stack) { return HasFrameIn(stack, IsCudaDriver); }

bool IsClearOfDriver(const CallStack& stack) {
  if (HasFrameIn(stack, IsAgent) || IsDriverThread(stack) || IsCupti(EntryModule(stack))) {
    return true;
  }
  const bool seen_enough = stack.complete || HasFrameIn(stack, [](std::string_view module) {
                             return !IsLibc(module) && module != "[vdso]";
                           });
  return seen_enough && !IsInDriver(stack);
}

bool IsProfilerThread(std::string_view name, const CallStack& stack) {
  // Threads inherit their creator's name, and CUPTI's are created from the agent's.
  const std::string_view entry = EntryModule(stack);
  return name == protocol::kAgentThreadName || IsAgent(entry) || IsCupti(entry) ||
         (IsCudaDriver(entry) && HasFrameIn(stack, IsCupti));
}

bool IsDriverThread(const CallStack& stack) { return IsCudaDriver(EntryModule(stack)); }

bool ServesKernels(const CallStack& stack) {
  const std::string_view entry = EntryModule(stack);
  return IsCudaDriver(entry) || entry.starts_with("libnccl") || entry.starts_with("libnvshmem");
}

}  // namespace stackpoll
