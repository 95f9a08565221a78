#include "runtimes/stack_owners.h"

#include <algorithm>

#include "base/text.h"
#include "runtimes/cuda.h"
#include "runtimes/libc.h"

namespace stackpoll {
namespace {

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

bool IsInLoader(const CallStack& stack) { return HasFrameIn(stack, IsLoader); }

bool IsInDriver(const CallStack& stack) { return HasFrameIn(stack, IsCudaDriver); }

bool IsClearOfDriver(const CallStack& stack) {
  if (HasFrameIn(stack, IsAgent) || IsDriverThread(stack) || IsCupti(EntryModule(stack))) {
    return true;
  }
  const bool seen_enough = stack.complete || HasFrameIn(stack, [](std::string_view module) {
                             return !IsLibcOrVdso(module);
                           });
  return seen_enough && !IsInDriver(stack);
}

bool IsProfilerThread(std::string_view name, const CallStack& stack) {
  // Threads inherit their creator's name, and CUPTI's are created from the agent's.
  const std::string_view entry = EntryModule(stack);
  return name == kAgentThreadName || IsAgent(entry) || IsCupti(entry) ||
         (IsCudaDriver(entry) && HasFrameIn(stack, IsCupti));
}

bool IsDriverThread(const CallStack& stack) { return IsCudaDriver(EntryModule(stack)); }

bool ServesKernels(const CallStack& stack) {
  const std::string_view entry = EntryModule(stack);
  return IsCudaDriver(entry) || IsCommunicationLibrary(entry);
}

}  // namespace stackpoll
