#include "gpu/inject/safe_point.h"

#include <algorithm>

#include "base/files/files.h"
#include "base/text.h"
#include "runtimes/cuda.h"
#include "runtimes/libc.h"
#include "runtimes/stack_owners.h"

namespace stackpoll {

bool SafePoints::IsSafe(const CallStack& stack) {
  if (!stack.complete || stack.in_signal_handler || IsInLoader(stack)) return false;
  const auto in_libc = [](const CodeLocation& frame) { return IsLibc(ModuleOf(frame)); };
  const auto in_system = [](const CodeLocation& frame) { return IsLibcOrVdso(ModuleOf(frame)); };

  // Innermost first: a call into libc, the program, libc's start-up, and _start on the main thread.
  const auto program = std::ranges::find_if_not(stack.frames, in_system);
  const auto start_up = std::find_if(program, stack.frames.end(), in_libc);
  const auto beyond = std::find_if_not(start_up, stack.frames.end(), in_libc);
  if (program == start_up || stack.frames.end() - beyond > 1) return false;
  // Starting takes two frames of libc. More are exit(3) or a thread's destructors.
  if (beyond - start_up > 2) return false;
  if (program != stack.frames.begin() && in_libc(*std::prev(program)) &&
      !HoldsNoLibcLock(SymbolAt(*std::prev(program)))) {
    return false;
  }
  return std::none_of(program, start_up, [this](const CodeLocation& frame) {
    return MayBeAllocator(SymbolAt(frame), ModuleOf(frame)) || IsAgent(ModuleOf(frame)) ||
           IsCupti(ModuleOf(frame));
  });
}

bool SafePoints::IsUnsafeToHold(const CallStack& stack) {
  const auto waits = [this](const CodeLocation& frame) {
    return IsCudaDriver(ModuleOf(frame)) &&
           ClassifyCudaCall(SymbolAt(frame), ModuleOf(frame), false) == CudaCall::kWait;
  };
  return IsInLoader(stack) || (IsInDriver(stack) && std::ranges::none_of(stack.frames, waits));
}

SymbolTable& SafePoints::SymbolsOf(const Module& module) {
  if (const auto known = symbols_.find(&module); known != symbols_.end()) return known->second;
  const ElfFile debug = FindDebugFile(ElfFile{module.Open()}, module.path(), {});
  return symbols_.try_emplace(&module, module.Open().get(), debug.fd()).first->second;
}

std::string_view SafePoints::SymbolAt(const CodeLocation& frame) {
  return frame.module != nullptr ? SymbolsOf(*frame.module).SymbolAt(frame.address) : "";
}

}  // namespace stackpoll
