#include "sampler/idle_core.h"

#include <sched.h>
#include <unistd.h>

#include <utility>

#include "base/files/files.h"
#include "base/text.h"

namespace stackpoll {
namespace {

// From the lines "cpuN USER NICE SYSTEM IDLE ...".
std::map<std::size_t, std::int64_t> ReadIdleTicks() {
  const std::string stat = ReadFile("/proc/stat").value_or("");
  std::map<std::size_t, std::int64_t> ticks;
  for (std::string_view rest = stat; rest.starts_with("cpu");) {
    std::string_view line = TakeUntil(rest, '\n');
    const auto core = ParseInteger<std::size_t>(TakeUntil(line, ' ').substr(3));
    for (int field = 0; field < 3; ++field) TakeUntil(line, ' ');
    if (core) ticks[*core] = ParseInteger<std::int64_t>(TakeUntil(line, ' ')).value_or(0);
  }
  return ticks;
}

}  // namespace

void IdleCoreSeeker::Seek(Time now, bool may_move) {
  if (now < polled_at_ + interval_) return;
  const double ticks =
      Seconds(now - std::exchange(polled_at_, now)) * static_cast<double>(sysconf(_SC_CLK_TCK));
  interval_ = std::min<Duration>(2 * interval_, std::chrono::seconds(2));
  const std::map<std::size_t, std::int64_t> before = std::exchange(idle_ticks_, ReadIdleTicks());
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t idle{};
  for (const auto& [core, count] : before) {
    if (CPU_ISSET(core, &allowed) && static_cast<double>(idle_ticks_[core] - count) > ticks / 2)
      CPU_SET(core, &idle);
  }
  all_busy_ = !before.empty() && CPU_COUNT(&idle) == 0;
  if (!may_move) return;
  // sched_getcpu reads thread-local storage, which the kernel keeps for the thread that lent it.
  unsigned here = 0;
  if (CPU_COUNT(&idle) == 0 || getcpu(&here, nullptr) != 0 || CPU_ISSET(here, &idle)) return;
  sched_setaffinity(0, sizeof idle, &idle);
  sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace stackpoll
