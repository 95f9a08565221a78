// Open MPI, MPICH and the libraries that are made from them.
#include <array>
#include <cctype>
#include <string>

#include "base/text.h"
#include "profile/thread_states.h"
#include "runtimes/runtime.h"

namespace stackpoll {
namespace {

constexpr auto kMpiModules = std::to_array<std::string_view>({"libmpi"});
constexpr auto kMpiHelpers =
    std::to_array<std::string_view>({"libopen-pal", "libopen-rte", "libpmix", "mca_", "libucp.so",
                                     "libucs.so", "libuct", "libfabric.so"});

// How names begin, after "mpi_". A test or a probe is nearly always called in a loop.
constexpr auto kMpiWaits = std::to_array<std::string_view>(
    {"wait",       "test",      "probe",     "iprobe",   "mprobe",       "improbe",   "recv",
     "mrecv",      "send",      "ssend",     "rsend",    "barrier",      "bcast",     "reduce",
     "allreduce",  "gather",    "allgather", "scatter",  "alltoall",     "scan",      "exscan",
     "neighbor_",  "win_fence", "win_wait",  "win_test", "win_complete", "win_start", "win_lock",
     "win_unlock", "win_flush", "finalize"});
constexpr auto kMpiLookalikes =
    std::to_array<std::string_view>({"_init", "reduce_local", "test_cancelled", "finalized"});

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

}  // namespace

constinit const Runtime kMpi{
    .modules = kMpiModules,
    .helpers = kMpiHelpers,
    .owns = [](std::string_view function,
               std::string_view module) { return !MpiStem(function, module).empty(); },
    .waits =
        [](std::string_view function, std::string_view module) {
          const std::string stem = MpiStem(function, module);
          return StartsWithAny(stem, kMpiWaits) && !ContainsAny(stem, kMpiLookalikes);
        },
    .wait_state = state::kMpiWait};

}  // namespace stackpoll
