#include "runtimes/thread_state.h"

#include <array>
#include <cctype>

#include "base/text.h"
#include "profile/profile.h"
#include "python/exports.h"

namespace stackpoll {
namespace {

// How names begin, after "mpi_". A test or a probe is as good as always made in a loop.
constexpr auto kMpiWaits = std::to_array<std::string_view>(
    {"wait",       "test",      "probe",     "iprobe",   "mprobe",       "improbe",   "recv",
     "mrecv",      "send",      "ssend",     "rsend",    "barrier",      "bcast",     "reduce",
     "allreduce",  "gather",    "allgather", "scatter",  "alltoall",     "scan",      "exscan",
     "neighbor_",  "win_fence", "win_wait",  "win_test", "win_complete", "win_start", "win_lock",
     "win_unlock", "win_flush", "finalize"});
constexpr auto kMpiLookalikes =
    std::to_array<std::string_view>({"_init", "reduce_local", "test_cancelled", "finalized"});

constexpr auto kOpenClWaits =
    std::to_array<std::string_view>({"clFinish", "clWaitForEvents", "clEnqueueRead",
                                     "clEnqueueWrite", "clEnqueueMap", "clEnqueueSVMMap"});

// These share out a loop, and may spin on a lock for a moment.
constexpr auto kOpenMpWork =
    std::to_array<std::string_view>({"_next", "__kmpc_dispatch", "_static_init"});

// What a loop may call, and still do nothing but wait. All are without leading underscores.
constexpr auto kPauses = std::to_array<std::string_view>(
    {"sched_yield", "pthread_yield", "sleep", "usleep", "nanosleep", "clock_nanosleep"});
constexpr auto kTrivialCalls = std::to_array<std::string_view>(
    {"errno_location", "clock_gettime", "gettimeofday", "time", "cudaGetLastError",
     "cudaPeekAtLastError", "std::chrono::_V2::steady_clock::now()",
     "std::chrono::_V2::system_clock::now()"});

constexpr auto kSystemModules =
    std::to_array<std::string_view>({"libc.so", "libpthread.so", "ld-musl", "[vdso]"});
constexpr auto kOpenMpModules =
    std::to_array<std::string_view>({"libgomp", "libomp.", "libomp-", "libiomp5"});
constexpr auto kOpenClModules =
    std::to_array<std::string_view>({"libOpenCL.so", "libpocl", "libnvidia-opencl.so", "libamdocl",
                                     "libigdrcl.so", "libintelocl.so"});

// For an interpreter that is linked into a program: the functions that the GIL's are inlined into.
constexpr auto kPythonNames =
    std::to_array<std::string_view>({"take_gil", "drop_gil", "Py", "_Py", "eval_frame_"});

// MPI_Wait, PMPI_Wait, and Fortran's mpi_wait_, ompi_wait_f and mpi_wait_f08_ all give "wait...".
std::string MpiStem(std::string_view function, std::string_view module) {
  std::string name{function.substr(0, 48)};
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  // Only the standard's own spelling is sure not to be a program's.
  const bool reserved = function.starts_with("MPI_") || function.starts_with("PMPI_");
  if (!reserved && !(BaseName(module).starts_with("lib") && Contains(BaseName(module), "mpi")))
    return {};
  const std::size_t at = name.find("mpi_");
  const bool entry = at == 0 || (at == 1 && (name[0] == 'p' || name.ends_with("_f")));
  return entry ? name.substr(at + 4) : std::string{};
}

std::pair<Runtime, bool> RuntimeOf(std::string_view function, std::string_view module,
                                   bool holds_python) {
  const std::string_view file = BaseName(module);
  if (const std::string stem = MpiStem(function, module); !stem.empty()) {
    return {Runtime::kMpi, StartsWithAny(stem, kMpiWaits) && !ContainsAny(stem, kMpiLookalikes)};
  }
  if (StartsWithAny(file, kSystemModules)) {
    return {Runtime::kSystem, Contains(function, "pthread_cond_") && Contains(function, "wait")};
  }
  if (StartsWithAny(file, kOpenMpModules))
    return {Runtime::kOpenMp, !ContainsAny(function, kOpenMpWork)};
  if (StartsWithAny(file, kOpenClModules))
    return {Runtime::kOpenCl, ContainsAny(function, kOpenClWaits)};
  const bool python =
      holds_python && (python::IsInterpreterAlone(module) || StartsWithAny(function, kPythonNames));
  return {python ? Runtime::kPython : Runtime::kNone, false};
}

std::optional<std::string_view> CudaStateOf(std::span<const StateClue> stack) {
  const auto holds = [&](CudaCall call) {
    return std::ranges::find(stack, call, &StateClue::call) != stack.end();
  };
  if (holds(CudaCall::kWait) || std::ranges::any_of(stack, &StateClue::polls))
    return state::kGpuWait;
  if (holds(CudaCall::kSubmit)) {
    // The driver yields in a loop while its queue to the GPU is full.
    return std::ranges::any_of(stack, &StateClue::yields) ? state::kGpuWait : state::kCudaApi;
  }
  if (holds(CudaCall::kOther) || holds(CudaCall::kQuery)) return state::kCudaApi;
  return std::nullopt;
}

// Removes the innermost frames that are of this runtime from `stack`, and returns them.
std::span<const StateClue> TakeRun(std::span<const StateClue>& stack, Runtime runtime) {
  const auto end =
      std::ranges::find_if(stack, [&](const StateClue& clue) { return clue.runtime != runtime; });
  const std::span<const StateClue> run{stack.begin(), end};
  stack = {end, stack.end()};
  return run;
}

}  // namespace

StateClue ClueOf(std::string_view function, std::string_view module, bool has_lines,
                 bool holds_python) {
  const auto [runtime, waits] = RuntimeOf(function, module, holds_python);
  return {ClassifyCudaCall(function, module, has_lines), function.ends_with("sched_yield"), runtime,
          waits};
}

Callee RoleInPolling(std::string_view function) {
  function = TakeUntil(function, '@');
  if (ClassifyCudaCall(function, "", true) == CudaCall::kQuery) return Callee::kQuery;
  function.remove_prefix(std::min(function.find_first_not_of('_'), function.size()));
  if (function.starts_with("GI_")) return RoleInPolling(function.substr(3));  // As glibc has them.
  if (IsOneOf(function, kPauses)) return Callee::kPause;
  return IsOneOf(function, kTrivialCalls) ? Callee::kTrivial : Callee::kWork;
}

std::string_view StateOf(std::span<const StateClue> stack, bool blocked) {
  const auto waits_in = [&](Runtime runtime) {
    return std::ranges::any_of(
        stack, [&](const StateClue& clue) { return clue.runtime == runtime && clue.waits; });
  };
  if (waits_in(Runtime::kMpi)) return state::kMpiWait;
  if (waits_in(Runtime::kOpenCl)) return state::kOpenClWait;
  if (const std::optional<std::string_view> cuda = CudaStateOf(stack)) return *cuda;

  // The rest have no name for their waits once they are stripped, and go by the top of the stack.
  std::span<const StateClue> rest = stack;
  const std::span<const StateClue> system = TakeRun(rest, Runtime::kSystem);
  const Runtime runtime = rest.empty() ? Runtime::kNone : rest.front().runtime;
  const std::span<const StateClue> run = TakeRun(rest, runtime);
  const bool on_condition = std::ranges::any_of(system, &StateClue::waits);
  // CPython's other locks are semaphores.
  if (runtime == Runtime::kPython && on_condition) return state::kGilWait;
  // LLVM's loop calls a helper each time round.
  const bool spins =
      system.empty() &&
      std::ranges::any_of(run.first(std::min<std::size_t>(run.size(), 2)), &StateClue::spins);
  if (runtime == Runtime::kOpenMp &&
      (blocked || spins || std::ranges::any_of(system, &StateClue::yields)) && run.back().waits) {
    return state::kOpenMpWait;
  }
  // A thread of the runtime's own has nothing but libc above it.
  TakeRun(rest, Runtime::kSystem);
  if (runtime == Runtime::kOpenCl && on_condition && !rest.empty()) return state::kOpenClWait;
  return blocked ? state::kBlocked : state::kCpu;
}

}  // namespace stackpoll
