#include "gpu/inject/safe_point.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <ctime>

#include "base/files/files.h"
#include "base/text.h"
#include "runtimes/cuda.h"
#include "runtimes/libc.h"
#include "runtimes/stack_owners.h"

namespace stackpoll {
namespace {

bool IsShortTimeout(pid_t tid, std::uint64_t address) {
  const auto timeout = ReadValue<timespec>(tid, RuntimeAddress{address});
  return timeout && (timeout->tv_sec == 0 || (timeout->tv_sec == 1 && timeout->tv_nsec == 0));
}

}  // namespace

bool CanRepeatCall(pid_t tid, const SyscallState& call, bool driver_thread) {
  const auto& argument = call.arguments;
  switch (call.number) {
    case SYS_poll: {
      const int timeout_ms = static_cast<int>(argument[2]);
      return timeout_ms <= std::milli::den && (timeout_ms >= 0 || driver_thread);
    }
    case SYS_ppoll:  // These three write the time that is left back into their argument.
      return driver_thread || IsShortTimeout(tid, argument[2]);
    case SYS_select:
    case SYS_pselect6:
      return driver_thread || IsShortTimeout(tid, argument[4]);
    case SYS_nanosleep:
      return IsShortTimeout(tid, argument[0]);
    case SYS_clock_nanosleep:
      return (argument[1] & TIMER_ABSTIME) != 0 ? driver_thread : IsShortTimeout(tid, argument[2]);
    case SYS_futex: {
      const int operation = static_cast<int>(argument[1]) & FUTEX_CMD_MASK;
      return operation == FUTEX_WAIT_BITSET ||
             (operation == FUTEX_WAIT && (argument[3] == 0 || IsShortTimeout(tid, argument[3])));
    }
    default:
      return false;
  }
}

bool HasRelativeTimeout(const SyscallState& call) {
  const auto& argument = call.arguments;
  switch (call.number) {
    case SYS_poll:
      return static_cast<int>(argument[2]) > 0;
    case SYS_nanosleep:
      return true;
    case SYS_clock_nanosleep:
      return (argument[1] & TIMER_ABSTIME) == 0;
    case SYS_futex:
      return (static_cast<int>(argument[1]) & FUTEX_CMD_MASK) == FUTEX_WAIT && argument[3] != 0;
    default:
      return false;
  }
}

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

bool SafePoints::IsAwkwardToHold(const CallStack& stack) {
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
