#pragma once

#include <optional>
#include <vector>

#include "sampler/perf/perf_events.h"

namespace stackpoll {

// Has the kernel wake us when threads do something that needs a poll, and tell when they did.
class Tripwires {
 public:
  // These return false if the kernel refuses. Any wire trips when its thread starts a thread or a
  // process, maps code, is renamed, calls exec or exits.
  // This one also trips when the thread gets a core.
  bool AddForSleeper(pid_t tid);
  // This one wakes us after every so many `switches`, and trips if they keep taking under
  // `least_time`.
  bool AddForRunner(pid_t tid, std::uint64_t switches, Duration least_time);

  int fd() const { return poller_.get(); }

  // When the first wire tripped. It takes no system call.
  std::optional<Time> TrippedAt();

 private:
  struct Wire {
    PerfEvent event;
    PerfRing ring;
    Duration least_time;
    Time paid_until{};  // Each wake-up takes `least_time` to pay off.
  };

  bool Add(std::optional<PerfEvent> event, Duration least_time);

  UniqueFd poller_;
  std::vector<Wire> wires_;
  std::optional<Time> tripped_at_;
};

}  // namespace stackpoll
