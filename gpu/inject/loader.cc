#include "gpu/inject/loader.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include <future>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/files/files.h"
#include "base/text.h"
#include "gpu/inject/arch.h"
#include "gpu/inject/safe_point.h"
#include "process/ptrace/tracer_process.h"
#include "process/system_calls.h"
#include "runtimes/libc.h"
#include "runtimes/stack_owners.h"
#include "sampler/ptrace/timeout_guard.h"

namespace stackpoll {
namespace {

using namespace std::chrono_literals;

// Generous room for the call chain, which is up to 12 KB, and for dlopen below it.
constexpr std::uint64_t kStackNeeded = 96 << 10;

// The longest timeout that CanReissue() accepts, plus time to wake up.
constexpr Duration kLongestSleep = 1200ms;

constexpr std::string_view kLaunchInstead = "launch it with `stackpoll record -- COMMAND` instead";

Error CannotLoad(std::string_view cause) {
  return Error(fmt::format("the GPU agent cannot be loaded, because {}", cause),
               std::string{kLaunchInstead});
}

class Loader {
 public:
  Loader(const Process& process, AddressSpace& space, std::string library,
         const std::string& symbol)
      : process_(process), space_(space), unwinder_(space), library_(std::move(library)) {
    const std::shared_ptr<const MemoryMap> map = space_.Refresh();
    Resolve(*map, IsLibc, "gnu_get_libc_version");  // musl has the others, but other locks.
    const auto is_library = [&](std::string_view name) { return name == BaseName(library_); };
    const bool loaded = map->FindModule(is_library) != nullptr;
    function_ = loaded ? Resolve(*map, is_library, symbol) : Resolve(*map, IsLibc, "dlopen");
    if (const Mapping* code = map->Find(function_)) function_code_ = *code;
    errno_location_ = Resolve(*map, IsLibc, "__errno_location");
    swab_ = Resolve(*map, IsLibc, "swab");
    signal_return_ = FindSignalReturn(*map);
  }

  void Run(Time deadline) {
    // Judging any other thread needs its modules' symbols, which can take a second to read.
    bool drivers_only = true;
    do {
      for (const auto& [kind, tid] : Candidates(std::exchange(drivers_only, false))) {
        if (TryToBorrow(tid, kind == kDrivers, deadline)) return;
      }
      std::this_thread::sleep_for(1ms);
    } while (Clock::now() < deadline && process_.LiveThread());
    throw CannotLoad("no thread was at a point where that is safe");
  }

 private:
  enum Kind { kDrivers, kSleeping, kRunning };

  template <typename Matches>
  RuntimeAddress Resolve(const MemoryMap& map, Matches matches, const std::string& symbol) {
    for (const Mapping& code : map.mappings) {
      if (code.module == nullptr || !matches(BaseName(code.module->path()))) continue;
      if (const auto address = safe_points_.SymbolsOf(*code.module).AddressOf(symbol)) {
        return ToRuntimeAddress(*address, code.load_bias);
      }
    }
    throw CannotLoad(fmt::format(
        "{} was not found in the target (it is static, does not use glibc, or had a library "
        "replaced while it ran)",
        symbol));
  }

  static RuntimeAddress FindSignalReturn(const MemoryMap& map) {
    for (const Mapping& code : map.mappings) {
      if (code.module == nullptr || !IsLibc(BaseName(code.module->path()))) continue;
      if (const auto address = code.module->FindCode(SignalReturnCode())) {
        return ToRuntimeAddress(*address, code.load_bias);
      }
    }
    throw CannotLoad("its libc has no code for returning from a signal");
  }

  // The threads worth stopping, best first: the driver's idle ones, which hold nothing up, then
  // other sleeping ones. None while a thread is seen in the loader, whose lock we would wait for.
  std::vector<std::pair<Kind, pid_t>> Candidates(bool drivers_only) {
    std::vector<std::pair<Kind, pid_t>> ranked;
    for (const pid_t tid : process_.ListThreads()) {
      const auto state = calls_.Poll(tid);
      if (!state) continue;
      if (state->running) {
        if (!drivers_only) ranked.emplace_back(kRunning, tid);
        continue;
      }
      const CallStack stack = unwinder_.Unwind(CopyBlockedStack(tid, *state, *space_.current()));
      if (IsInLoader(stack)) return {};
      if (drivers_only && !IsDriverThread(stack)) continue;
      if (CanReissue(tid, *state, IsDriverThread(stack)) && safe_points_.IsSafe(stack)) {
        ranked.emplace_back(IsDriverThread(stack) ? kDrivers : kSleeping, tid);
      }
    }
    std::ranges::sort(ranked);
    return ranked;
  }

  bool TryToBorrow(pid_t tid, bool drivers_own, Time deadline) {
    const ProcStatus status = process_.ReadStatus(tid);
    if (status.has_shadow_stack) throw CannotLoad("it runs with a shadow stack");
    if (status.state == RunState::kStopped) throw CannotLoad("it is stopped");
    // Much may have happened since the candidates were listed.
    std::optional<SeizedThread> thread = calls_.Interrupt(
        tid, [tid](const SyscallState& call) { return CanReissue(tid, call, true); });
    if (!thread) return false;
    if (!AwaitStop(*thread, deadline + 1s)) return false;
    if (MustEndItsCall(*thread, drivers_own) && thread->FollowCall() &&
        Await(*thread, Clock::now() + kLongestSleep) == SeizedThread::Status::kRunning) {
      thread->Recall();
    }
    return AwaitStop(*thread, Clock::now() + 1s) && !MustEndItsCall(*thread, drivers_own) &&
           IsAtSafePoint(*thread) && Divert(*thread);
  }

  static SeizedThread::Status Await(SeizedThread& thread, Time limit) {
    for (Duration pause = 20us;; pause = std::min<Duration>(2 * pause, 1ms)) {
      const SeizedThread::Status status = thread.Poll();
      if (status != SeizedThread::Status::kRunning || Clock::now() > limit) return status;
      std::this_thread::sleep_for(pause);
    }
  }

  // False if it has exited.
  static bool AwaitStop(SeizedThread& thread, Time limit) {
    const SeizedThread::Status status = Await(thread, limit);
    if (status == SeizedThread::Status::kRunning) throw CannotLoad("a thread of it would not stop");
    return status == SeizedThread::Status::kStopped;
  }

  // A signal frame cannot hold what is left of a timeout, so we wait for the program's sleeps to
  // end.
  static bool MustEndItsCall(const SeizedThread& thread, bool drivers_own) {
    const std::optional<SyscallState> call = InterruptedCallOf(thread.registers());
    return thread.in_fragile_call() || (call && !drivers_own && ReissueRestartsTimeout(*call) &&
                                        CanReissue(thread.tid(), *call, false));
  }

  bool IsAtSafePoint(const SeizedThread& thread) {
    const auto call = InterruptedCallOf(thread.registers());
    if (!thread.quiet()) return false;
    const StackCopy copy = CopyStoppedStack(thread, *space_.current());
    const CallStack stack = unwinder_.Unwind(copy);
    if (!safe_points_.IsSafe(stack)) return false;
    if (call && !CanReissue(thread.tid(), *call, IsDriverThread(stack))) return false;
    // An exec since we looked up the functions would have moved them.
    const std::shared_ptr<const MemoryMap> map = space_.Refresh();
    const Mapping* code = map->Find(function_);
    if (code == nullptr || *code != function_code_) throw CannotLoad("it started another program");
    return HasRoom(thread, *map, Registers::FromPtrace(thread.registers()).sp());
  }

  // A stack that the program has carved out of other memory could end anywhere, so the mapping
  // must be the stack as a whole: the main one, or one that glibc made.
  bool HasRoom(const SeizedThread& thread, const MemoryMap& map, std::uint64_t sp) const {
    const Mapping* stack = map.Find(RuntimeAddress{sp});
    if (stack == nullptr || !map.IsWholeStack(*stack)) return false;
    if (!stack->main_stack) {
      constexpr std::uint64_t kThreadDescriptorBytes = 8 << 10;
      return Raw(stack->end) - Raw(ThreadPointer(thread.registers())) <= kThreadDescriptorBytes &&
             sp - Raw(stack->start) >= kStackNeeded;
    }
    rlimit limit{};
    return thread.tid() == process_.pid() &&
           prlimit(process_.pid(), RLIMIT_STACK, nullptr, &limit) == 0 &&
           Raw(stack->end) - sp + kStackNeeded <= limit.rlim_cur;
  }

  bool Divert(SeizedThread& thread) const {
    const std::optional<ThreadContext> context = SaveContext(thread);
    const std::optional<RuntimeAddress> errno_address = FindErrno(thread, errno_location_);
    if (!context || !errno_address) return false;
    const auto saved_errno = ReadValue<int>(thread.tid(), *errno_address);
    if (!saved_errno) return false;

    // swab(3) puts errno back. It swaps each pair of bytes, but unlike memcpy it has one address.
    std::string data(sizeof(int), '\0');
    swab(&*saved_errno, data.data(), sizeof(int));
    data.append(library_).push_back('\0');
    const std::uint64_t data_address = Raw(context->sp()) - kRedZoneBytes - data.size();
    const std::array<RemoteCall, 2> calls = {
        {{function_, {data_address + sizeof(int), RTLD_NOW | RTLD_NODELETE, 0}},
         {swab_, {data_address, Raw(*errno_address), sizeof(int)}}}};
    const CallChain chain =
        BuildCallChain(*context, calls, signal_return_, RuntimeAddress{data_address});
    return Write(thread.tid(), RuntimeAddress{data_address}, data) &&
           Write(thread.tid(), chain.address, chain.bytes) &&
           WriteRegisters(thread.tid(), chain.registers);
  }

  // Unlike process_vm_writev, this file lets the main stack grow.
  bool Write(pid_t tid, RuntimeAddress address, const std::string& bytes) const {
    const std::string path = fmt::format("task/{}/mem", tid);
    const UniqueFd memory{openat(process_.directory(), path.c_str(), O_WRONLY | O_CLOEXEC)};
    return pwrite(memory.get(), bytes.data(), bytes.size(), static_cast<off_t>(Raw(address))) ==
           std::ssize(bytes);
  }

  const Process& process_;
  AddressSpace& space_;
  Unwinder unwinder_;
  WakeUpFilter calls_{process_};
  SafePoints safe_points_;
  std::string library_;
  RuntimeAddress function_{};
  Mapping function_code_;
  RuntimeAddress errno_location_{};
  RuntimeAddress swab_{};
  RuntimeAddress signal_return_{};
};

}  // namespace

void LoadIntoProcess(const Process& process, AddressSpace& space, const std::string& library,
                     const std::string& symbol, Time deadline) {
  // On a thread of its own, whose exit releases a thread of the target that never stopped.
  std::async(std::launch::async, [&] {
    RunInTracerProcess(process, [&] { Loader(process, space, library, symbol).Run(deadline); });
  }).get();
}

}  // namespace stackpoll
