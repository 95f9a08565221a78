#include "gpu/attach.h"

#include <fmt/format.h>
#include <linux/seccomp.h>
#include <sys/stat.h>

#include "base/files.h"
#include "gpu/cuda_calls.h"
#include "gpu/loader.h"

namespace stackpoll {
namespace {

using namespace std::chrono_literals;
using Phase = AgentLink::Phase;

constexpr Duration kSafePointLimit = 2s;
constexpr Duration kAnswerLimit = 3s;
// A target that makes no CUDA call for this long is sampled meanwhile.
constexpr Duration kFirstCallLimit = 1s;

bool SameFile(const Process& process, const std::string& in_target, const std::string& ours) {
  struct stat theirs {};
  struct stat own {};
  return fstatat(process.directory(), in_target.c_str(), &theirs, 0) == 0 &&
         stat(ours.c_str(), &own) == 0 && theirs.st_dev == own.st_dev &&
         theirs.st_ino == own.st_ino;
}

}  // namespace

void CheckAgentCanReachUs(const Process& process, const std::string& agent, bool insist) {
  const pid_t tid = process.LiveThread().value_or(process.pid());
  const auto shares = [&](std::string_view kind) {
    const std::string ours = fmt::format("/proc/self/ns/{}", kind);
    return access(ours.c_str(), F_OK) != 0 ||
           SameFile(process, fmt::format("task/{}/ns/{}", tid, kind), ours);
  };
  if (!shares("pid") || !shares("net") || !shares("time") ||
      !SameFile(process, fmt::format("task/{}/root{}", tid, agent), agent)) {
    throw Error("the target is in a container, where the GPU agent cannot reach us",
                "run stackpoll inside that container");
  }
  // A filter can kill the process for a call that the agent makes. Those that we are under too,
  // such as a container's default one, plainly allow threads and sockets.
  const std::string theirs = process.ReadThreadFile(tid, "status");
  const std::string ours = ReadFile("/proc/self/status").value_or("");
  const auto stricter = [&](const char* field) {
    return StatusNumber(theirs, field) > StatusNumber(ours, field);
  };
  if (StatusNumber(theirs, "Seccomp") == SECCOMP_MODE_STRICT ||
      (!insist && (stricter("Seccomp") || stricter("Seccomp_filters")))) {
    throw Error("the target has a seccomp filter, which might kill it for loading the GPU agent",
                "if the filter allows threads and sockets, ask for --gpu lines");
  }
}

void AttachAgent(const Process& process, AddressSpace& space, const AgentLink& link,
                 const std::string& agent, bool insist, const std::function<bool()>& cancelled) {
  CheckAgentCanReachUs(process, agent, insist);
  LoadIntoProcess(process, space, agent, protocol::kAttachSymbol, Clock::now() + kSafePointLimit);

  const auto wait_while = [&](const std::function<bool(Phase)>& condition) {
    while (condition(link.phase())) {
      if (cancelled() || !process.LiveThread()) return false;
      std::this_thread::sleep_for(2ms);
    }
    return true;
  };
  Time limit = Clock::now() + kAnswerLimit;
  if (!wait_while([&](Phase p) { return p == Phase::kListening && Clock::now() < limit; })) return;
  if (link.phase() == Phase::kListening) {
    if (space.Refresh()->FindModule(IsAgent) != nullptr) {
      throw Error("the GPU agent in the target does not answer",
                  "it may still be waiting to end an earlier session; try again later");
    }
    throw Error(fmt::format("the target could not load {}", agent),
                "install stackpoll where the target's user can read it");
  }
  if (!wait_while([](Phase p) { return p == Phase::kBusy; })) return;
  limit = Clock::now() + kFirstCallLimit;
  wait_while([&](Phase p) {
    return p == Phase::kBusy || (p == Phase::kWatching && Clock::now() < limit);
  });
}

}  // namespace stackpoll
